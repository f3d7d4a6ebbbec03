/** The form of the selected node or edge, or else of the graph. */

import { useEffect, useState } from "react";
import { callServer } from "../api";
import { applyAction, getDraft } from "../document";
import { selectRecording } from "../persistence";
import { findEdge, setState, showError, useStore } from "../store";
import type { Diagram, Entry, FileList, GraphEdge, GraphNode } from "../types";
import { openBlock } from "./Canvas";
import { Button, Dialog, HelpText, TextInput } from "./controls";
import { FieldEditor } from "./fields";
import { filterEntries } from "./Palette";

export function Inspector() {
  const diagram = useStore((state) => state.diagram);
  const selection = useStore((state) => state.selection);
  const node = diagram?.nodes.find(({ name, kind }) => name === selection.node && kind !== "endpoint");
  const edge = findEdge(selection.edge);
  return (
    <div className="inspector scroll">
      {node ? (
        <NodeForm key={node.name} node={node} />
      ) : edge ? (
        <EdgeForm edge={edge} />
      ) : (
        diagram && <GraphForm diagram={diagram} />
      )}
    </div>
  );
}

function NodeForm({ node }: { node: GraphNode }) {
  const [isReplacing, setIsReplacing] = useState(false);
  const { name } = node;
  const [summary = "", ...paragraphs] = node.help.split("\n\n");
  const bypassPath = ["nodes", name, "bypass"];
  async function renameNode(newName: string) {
    if (await applyAction("rename_node", name, newName))
      setState(({ selection }) => (selection.node === name ? { selection: { node: newName } } : {}));
  }
  return (
    <>
      <header className={`role-${node.role}`}>
        <TextInput
          className="title"
          aria-label="Node name"
          title="Rename (F2)"
          value={name}
          onCommit={renameNode}
        />
        <span className="tag">{node.label}</span>
      </header>
      <p>
        <HelpText text={summary} />
      </p>
      <div className="actions">
        <Button onClick={() => setIsReplacing(true)}>Replace with…</Button>
        {node.kind === "block" && <Button onClick={() => openBlock(node)}>Open</Button>}
        {node.inputs.length > 0 && (
          <Button
            aria-pressed={node.is_bypassed}
            onClick={() =>
              node.is_bypassed
                ? applyAction("clear_value", bypassPath)
                : applyAction("set_value", bypassPath, "true")
            }
          >
            Bypass
          </Button>
        )}
        <Button onClick={() => applyAction("duplicate_node", name)}>Duplicate</Button>
        <Button onClick={() => applyAction("delete_node", name)}>Delete</Button>
      </div>
      {node.fields.map((field) => (
        <FieldEditor key={field.name} field={field} />
      ))}
      <details>
        <summary>Help and ports</summary>
        {paragraphs.map((text) => (
          <p key={text} className={text.startsWith(" ") ? "equation" : ""}>
            <HelpText text={text} />
          </p>
        ))}
        {[...node.inputs, ...node.outputs].map((port) => (
          <p key={port.name}>
            <code>{port.name}</code> <HelpText text={port.help} />
          </p>
        ))}
      </details>
      {isReplacing && <ReplaceDialog name={name} onClose={() => setIsReplacing(false)} />}
    </>
  );
}

function ReplaceDialog({ name, onClose }: { name: string; onClose: () => void }) {
  const [entries, setEntries] = useState<Entry[] | null>(null);
  const [search, setSearch] = useState("");
  useEffect(
    () =>
      void callServer<Entry[]>("list_replacements", { draft: getDraft(), name }).then(setEntries, showError),
    [name],
  );
  return (
    <Dialog title={`Replace ${name} with`} onClose={onClose}>
      <input
        type="search"
        placeholder="Search"
        aria-label="Search replacements"
        value={search}
        onChange={(event) => setSearch(event.target.value)}
      />
      <div className="replacements scroll">
        {filterEntries(entries ?? [], search).map((entry) => (
          <Button
            key={entry.name}
            className={`entry role-${entry.role}`}
            onClick={() => applyAction("replace_node", name, entry.node).then(onClose)}
          >
            <strong>{entry.name}</strong>
            <small>
              <HelpText text={entry.summary} />
            </small>
          </Button>
        ))}
        {!entries?.length && (
          <p className="hint">
            {entries ? "Nothing else fits this node's edges." : "Checking what fits this node's edges…"}
          </p>
        )}
      </div>
    </Dialog>
  );
}

function EdgeForm({ edge }: { edge: GraphEdge }) {
  return (
    <>
      <h2>
        {edge.signal} → {edge.target[1] === "input" ? edge.target[0] : edge.target.join(".")}
      </h2>
      <p>
        {[...edge.label.split("\n"), edge.is_complex && "complex"].filter(Boolean).join(", ") ||
          "Its signal is not known yet."}
      </p>
      <div className="field">
        <label htmlFor="delay">delay</label>
        <TextInput
          id="delay"
          type="number"
          min={0}
          value={String(edge.delay)}
          onCommit={(text) => applyAction("set_delay", edge.index, Math.round(Number(text)))}
        />
        <small>In samples. A feedback loop needs at least one.</small>
      </div>
      <div className="actions">
        <Button onClick={() => applyAction("delete_edge", edge.index)}>Delete</Button>
      </div>
      <p className="hint">Drop a node from the palette on an edge to insert it.</p>
    </>
  );
}

function GraphForm({ diagram }: { diagram: Diagram }) {
  const output = useStore((state) => state.output);
  const tunable = diagram.nodes.flatMap((node) =>
    node.fields
      .filter((field) => field.slider && field.text)
      .map((field) => ({
        ...field,
        name: `${node.name}.${field.name}`,
        help: "",
        limits: "",
        accepts_matrix: false,
      })),
  );
  return (
    <>
      <h2>Graph</h2>
      {diagram.has_input && <RecordingField />}
      {diagram.has_output && (
        <div className="field">
          <label htmlFor="output">output file</label>
          <input
            id="output"
            placeholder="not saved"
            spellCheck={false}
            value={output}
            onChange={(event) => setState({ output: event.target.value })}
          />
          <small>Such as result.wav. Each run that finishes replaces this file.</small>
        </div>
      )}
      {tunable.length > 0 && <h3>Tunable during a run</h3>}
      <div className="tunable">
        {tunable.map((field) => (
          <FieldEditor key={field.name} field={field} />
        ))}
      </div>
      <h3>Settings</h3>
      {diagram.settings.map((field) => (
        <FieldEditor key={field.name} field={field} />
      ))}
      {diagram.params.length > 0 && <h3>Params</h3>}
      {diagram.params.map((field) => (
        <FieldEditor key={field.name} field={field} />
      ))}
    </>
  );
}

function RecordingField() {
  const input = useStore((state) => state.input) ?? "";
  const [recordings, setRecordings] = useState<string[]>([]);
  useEffect(
    () => void callServer<FileList>("list_files").then((files) => setRecordings(files.recordings), showError),
    [],
  );
  return (
    <div className="field">
      <label htmlFor="recording" className="written">
        recording
      </label>
      <select
        id="recording"
        className={input ? "" : "missing"}
        value={input}
        onChange={(event) => selectRecording(event.target.value)}
      >
        <option value="">Choose a file</option>
        {[...new Set([...recordings, input])].map((name) => name && <option key={name}>{name}</option>)}
      </select>
      <small>The files under the directory in which the editor started, and the one from -i.</small>
    </div>
  );
}
