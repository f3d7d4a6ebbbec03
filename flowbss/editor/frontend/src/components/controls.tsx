/** Small controls that several panes use. */

import { type ComponentProps, type ReactNode, useEffect, useEffectEvent, useRef, useState } from "react";
import type { Surface } from "../plotting/axes";
import { frameEvents } from "../run";

const ICON_PATHS = {
  run: "M5 3l8 5-8 5z",
  pause: "M5.5 3v10M10.5 3v10",
  step: "M3 3.5l6 4.5-6 4.5zM12.5 3v10",
  stop: "M4 4h8v8H4z",
  undo: "M6 3L3 6l3 3M3 6h6.5a3.5 3.5 0 010 7H7",
  redo: "M10 3l3 3-3 3M13 6H6.5a3.5 3.5 0 000 7H9",
  close: "M4 4l8 8M12 4l-8 8",
  listen: "M2 6h2.5L8 3v10l-3.5-3H2zM11 5a4.5 4.5 0 010 6",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2zv12M8 5h5M8 8h6M8 11h5",
};

type IconButtonProps = ComponentProps<"button"> & { icon: keyof typeof ICON_PATHS; label: string };

export function IconButton({ icon, label, children, ...props }: IconButtonProps) {
  return (
    <button type="button" className={children ? "" : "plain"} aria-label={label} title={label} {...props}>
      <svg className="icon" viewBox="0 0 16 16" aria-hidden="true">
        <path d={ICON_PATHS[icon]} />
      </svg>
      {children}
    </button>
  );
}

export function Button(props: ComponentProps<"button">) {
  return <button type="button" {...props} />;
}

type TextInputProps = ComponentProps<"input"> & { value: string; onCommit: (text: string) => unknown };

/** Commits on Enter or on losing focus. Escape reverts, as does a commit that is rejected. */
export function TextInput({ value, onCommit, ...props }: TextInputProps) {
  const [draft, setDraft] = useState<string | null>(null);
  async function commitDraft() {
    if (draft !== null && draft !== value) await onCommit(draft.trim());
    setDraft((current) => (current === draft ? null : current));
  }
  return (
    <input
      spellCheck={false}
      autoComplete="off"
      value={draft ?? value}
      onChange={(event) => setDraft(event.target.value)}
      onBlur={commitDraft}
      onKeyDown={(event) => {
        if (event.key === "Enter") event.currentTarget.blur();
        if (event.key === "Escape") setDraft(null);
      }}
      {...props}
    />
  );
}

export function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ReactNode;
}) {
  const ref = useRef<HTMLDialogElement>(null);
  useEffect(() => ref.current?.showModal(), []);
  return (
    <dialog ref={ref} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      {children}
      <IconButton icon="close" label="Close" className="plain close" onClick={onClose} />
    </dialog>
  );
}

/** Help text, in which backticks mark code. It is never parsed as HTML. */
export function HelpText({ text }: { text: string }) {
  return text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}

/** Draws on the next animation frame after a render, a resize, or a new frame of the scope `scopeId`. */
export function PlotCanvas({
  draw,
  label,
  scopeId = "",
}: {
  draw: (surface: Surface) => void;
  label: string;
  scopeId?: string;
}) {
  const ref = useRef<HTMLCanvasElement>(null);
  const request = useRef(0);
  const paintCanvas = useEffectEvent(() => {
    const context = ref.current?.getContext("2d");
    if (!context) return;
    const { canvas } = context;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const size = {
      width: Math.round(width * devicePixelRatio),
      height: Math.round(height * devicePixelRatio),
    };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    draw({ context, left: 0, top: 0, width, height });
  });
  const requestPaint = useEffectEvent(() => {
    cancelAnimationFrame(request.current);
    request.current = requestAnimationFrame(() => paintCanvas());
  });
  useEffect(() => requestPaint());
  useEffect(() => {
    const listener = () => requestPaint();
    const observer = new ResizeObserver(listener);
    if (ref.current) observer.observe(ref.current);
    frameEvents.addEventListener(scopeId, listener);
    return () => {
      observer.disconnect();
      frameEvents.removeEventListener(scopeId, listener);
    };
  }, [scopeId]);
  return (
    <div className="plot">
      <canvas ref={ref} role="img" aria-label={label} />
    </div>
  );
}

/** Dragging it sets the size of the pane on its right or below it. */
export function Splitter({ pane }: { pane: "side" | "dock" }) {
  return (
    <div
      className={`splitter splitter-${pane}`}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={(event) => {
        if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
        const size = pane === "side" ? innerWidth - event.clientX : innerHeight - event.clientY;
        document.body.style.setProperty(`--${pane}-size`, `${size}px`);
      }}
    />
  );
}
