/** A parameter's form. Values are YAML text, which the server parses and validates. */

import { useId, useRef, useState } from "react";
import { applyAction, applyActions, createAction } from "../document";
import type { Field, KeyPath, Matrix, Slider } from "../types";
import { Button, HelpText, TextInput } from "./controls";

const SLIDER_STEPS = 400;

function writeValue(path: KeyPath, text: string) {
  return text ? applyAction("set_value", path, text) : applyAction("clear_value", path);
}

export function FieldEditor({ field }: { field: Field }) {
  const id = useId();
  const { name, text, choices, path } = field;
  return (
    <div className="field">
      <label htmlFor={id} className={text ? "written" : ""}>
        {name}
      </label>
      {field.is_enumeration ? (
        <select id={id} value={text} onChange={(event) => writeValue(path, event.target.value)}>
          <option value="">{field.default ? `${field.default} (default)` : ""}</option>
          {[...new Set([...choices, text])].map((choice) => choice && <option key={choice}>{choice}</option>)}
        </select>
      ) : (
        <TextInput
          id={id}
          list={choices.length ? `${id}-choices` : undefined}
          value={text}
          placeholder={field.is_required ? "required" : field.default}
          onCommit={(value) => writeValue(path, value)}
        />
      )}
      <datalist id={`${id}-choices`}>
        {choices.map((choice) => (
          <option key={choice} value={choice} />
        ))}
      </datalist>
      {field.slider && <SliderInput slider={field.slider} name={name} />}
      {(field.help || field.limits) && (
        <small>
          <HelpText text={field.help} /> <span className="limits">{field.limits && `(${field.limits})`}</span>
        </small>
      )}
      {field.matrices.map((matrix) => (
        <MatrixGrid key={matrix.label} matrix={matrix} name={name} />
      ))}
      {field.accepts_matrix && !field.matrices.length && text.length < 20 && (
        <Button className="link" onClick={() => writeValue(path, "[[1, 0], [0, 1]]")}>
          Enter a matrix
        </Button>
      )}
    </div>
  );
}

function SliderInput({ slider, name }: { slider: Slider; name: string }) {
  // The server centres the range on the value. It stays fixed here for as long as the slider has focus.
  const [dragged, setDragged] = useState<Slider | null>(null);
  const pending = useRef<number | null>(null);
  const { minimum, maximum, value, is_logarithmic, is_integer, path } = dragged ?? slider;
  const [transform, invert] = is_logarithmic ? [Math.log, Math.exp] : [Number, Number];
  const span = transform(maximum) - transform(minimum);

  async function moveSlider(position: number) {
    const exact = invert(transform(minimum) + (span * position) / SLIDER_STEPS);
    const decimals = Math.ceil(-Math.log10(is_logarithmic ? exact / 100 : span / SLIDER_STEPS));
    const rounded = Number(exact.toFixed(is_integer ? 0 : Math.min(Math.max(decimals, 0), 100)));
    const isSending = pending.current !== null;
    pending.current = rounded;
    setDragged({ ...(dragged ?? slider), value: rounded });
    if (isSending) return;
    for (let sent: number | null = null; sent !== pending.current;) {
      sent = pending.current;
      await applyActions([createAction("set_value", path, String(sent))], { isSliderEdit: true });
    }
    pending.current = null;
  }

  const shown = pending.current === null ? slider.value : value;
  return (
    <div className="slider">
      <input
        type="range"
        aria-label={`${name} slider`}
        max={SLIDER_STEPS}
        value={(SLIDER_STEPS * (transform(shown) - transform(minimum))) / span || 0}
        onChange={(event) => moveSlider(event.target.valueAsNumber)}
        onBlur={() => setDragged(null)}
      />
      <output>{shown}</output>
    </div>
  );
}

function MatrixGrid({ matrix: { label, path, rows }, name }: { matrix: Matrix; name: string }) {
  const columnCount = rows[0]?.length ?? 1;
  function resizeMatrix(rowCount: number, newColumnCount: number) {
    const formatRow = (i: number) =>
      `[${Array.from({ length: newColumnCount }, (_, j) => rows[i]?.[j] ?? "0").join(", ")}]`;
    if (rowCount >= 1 && newColumnCount >= 1)
      writeValue(path, `[${Array.from({ length: rowCount }, (_, i) => formatRow(i)).join(", ")}]`);
  }
  const title = `${name} ${label}`.trim();
  const cells = rows.flatMap((row, i) => row.map((text, j) => ({ text, i, j })));
  return (
    <div className="matrix">
      <small>
        <b>{label}</b>
        <input
          type="number"
          min={1}
          max={20}
          aria-label={`${title} row count`}
          value={rows.length}
          onChange={(event) => resizeMatrix(Math.min(event.target.valueAsNumber, 20), columnCount)}
        />
        ×
        <input
          type="number"
          min={1}
          max={20}
          aria-label={`${title} column count`}
          value={columnCount}
          onChange={(event) => resizeMatrix(rows.length, Math.min(event.target.valueAsNumber, 20))}
        />
      </small>
      <div className="cells">
        {cells.map(({ text, i, j }) => (
          <TextInput
            key={`${i} ${j}`}
            style={{ gridArea: `${i + 1} / ${j + 1}` }}
            aria-label={`${title} row ${i} column ${j}`}
            value={text}
            onCommit={(value) => writeValue([...path, i, j], value || "0")}
          />
        ))}
      </div>
    </div>
  );
}
