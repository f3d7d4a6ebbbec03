/** The page of one graph. */

import { redo, undo } from "@codemirror/commands";
import { ReactFlowProvider } from "@xyflow/react";
import { useEffect } from "react";
import { editor, graphPath } from "../document";
import { saveDocument } from "../persistence";
import { toggleRun } from "../run";
import { setState, useStore } from "../store";
import type { Catalog } from "../types";
import { Canvas } from "./Canvas";
import { Button, Splitter } from "./controls";
import { Dock } from "./Dock";
import { Inspector } from "./Inspector";
import { Banners, Notice, Problems, SweepDialog } from "./messages";
import { Palette } from "./Palette";
import { Toolbar } from "./Toolbar";

function handleShortcut(event: KeyboardEvent) {
  const shortcut = `${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.shiftKey ? "shift+" : ""}${event.key?.toLowerCase()}`;
  const textField = (event.target as Element).closest<HTMLInputElement>("input:not([type=range])");
  if (shortcut === "mod+s" || shortcut === "mod+enter") {
    textField?.blur(); // This commits its value.
    (shortcut === "mod+s" ? saveDocument : toggleRun)();
  } else if (shortcut === "mod+z" && !textField) undo(editor);
  else if ((shortcut === "mod+shift+z" || shortcut === "mod+y") && !textField) redo(editor);
  else if (shortcut === "f2") document.querySelector<HTMLInputElement>(".inspector input.title")?.select();
  else return;
  event.preventDefault();
  event.stopPropagation();
}

function attachEditor(element: HTMLDivElement | null) {
  element?.append(editor.dom);
}

export function Workbench({ catalog }: { catalog: Catalog }) {
  const tab = useStore((state) => state.tab);
  const isModified = useStore((state) => state.isModified);
  useEffect(() => {
    addEventListener("keydown", handleShortcut, true);
    return () => removeEventListener("keydown", handleShortcut, true);
  }, []);
  useEffect(() => {
    document.title = `${isModified ? "• " : ""}${graphPath} – flowbss`;
  }, [isModified]);
  return (
    <div className="workbench" data-tab={tab}>
      <Toolbar formats={catalog.formats} />
      <Banners />
      <Palette entries={catalog.entries} />
      <main>
        <ReactFlowProvider>
          <Canvas />
        </ReactFlowProvider>
        <Problems />
        <Notice />
      </main>
      <Splitter pane="dock" />
      <Dock />
      <Splitter pane="side" />
      <aside>
        <div role="tablist">
          {(["Inspector", "YAML"] as const).map((name) => (
            <Button
              key={name}
              role="tab"
              aria-selected={tab === name}
              onClick={() => setState({ tab: name })}
            >
              {name}
            </Button>
          ))}
        </div>
        {tab === "Inspector" ? <Inspector /> : <div className="yaml" ref={attachEditor} />}
      </aside>
      <SweepDialog />
    </div>
  );
}
