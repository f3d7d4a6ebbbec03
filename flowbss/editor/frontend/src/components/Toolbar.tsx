/** File, run and export commands. */

import { redo, undo } from "@codemirror/commands";
import { useState } from "react";
import { buildUrl, downloadBlob, postRequest } from "../api";
import { editor, getDraft, graphPath } from "../document";
import { saveDocument } from "../persistence";
import { isActive, sendCommand, setSpeed, startSweep, stepRun, toggleRun } from "../run";
import { showError, useStore } from "../store";
import { toggleTheme } from "../theme";
import { Button, IconButton } from "./controls";

const formatCount = new Intl.NumberFormat("en").format;
const SAMPLE_RATES = [10, 100, 1000, 3000, 10_000, 30_000, 100_000];

async function exportDiagram(format: string) {
  const response = await postRequest("export_diagram", { draft: getDraft(), format });
  downloadBlob(await response.blob(), `${graphPath.replace(/^.*\/|\.[^./]*$/g, "")}.${format}`);
}

export function Toolbar({ formats }: { formats: string[] }) {
  const isModified = useStore((state) => state.isModified);
  const canUndo = useStore((state) => state.canUndo);
  const canRedo = useStore((state) => state.canRedo);
  const hasSweep = useStore((state) => state.diagram?.has_sweep);
  return (
    <header className="toolbar">
      <a className="logo" href={buildUrl("./")} title="Open the gallery">
        flowbss
      </a>
      <span className="path" title={graphPath}>
        {graphPath}
      </span>
      <Button className={isModified ? "modified" : ""} title="Save (Ctrl+S)" onClick={() => saveDocument()}>
        Save
      </Button>
      <IconButton icon="undo" label="Undo" disabled={!canUndo} onClick={() => undo(editor)} />
      <IconButton icon="redo" label="Redo" disabled={!canRedo} onClick={() => redo(editor)} />
      <RunControls />
      {hasSweep && (
        <Button title="Run the graph's sweep" onClick={startSweep}>
          Sweep
        </Button>
      )}
      <select
        aria-label="Export"
        value=""
        onChange={(event) => exportDiagram(event.target.value).catch(showError)}
      >
        <option value="" hidden>
          Export
        </option>
        {formats.map((format) => (
          <option key={format}>{format}</option>
        ))}
      </select>
      <IconButton icon="theme" label="Switch between light and dark" onClick={toggleTheme} />
    </header>
  );
}

function RunControls() {
  const { state, detail, samples, total } = useStore((store) => store.status);
  const speed = useStore((store) => store.speed);
  const hasSampleRate = useStore((store) => Boolean(store.diagram?.sample_rate));
  const [stepCount, setStepCount] = useState("100");
  const label = state === "paused" ? "Resume" : isActive(state) ? "Pause" : "Run";
  return (
    <div className="run-controls">
      <IconButton
        className="primary"
        icon={label === "Pause" ? "pause" : "run"}
        label={label}
        title={`${label} (Ctrl+Enter)`}
        onClick={toggleRun}
      >
        {label}
      </IconButton>
      <IconButton icon="stop" label="Stop" disabled={!isActive(state)} onClick={() => sendCommand("stop")} />
      <IconButton
        icon="step"
        label="Step"
        onClick={() => stepRun(Math.max(Math.round(Number(stepCount)), 1))}
      />
      <input
        type="number"
        min={1}
        aria-label="Samples per step"
        title="Samples per step"
        value={stepCount}
        onChange={(event) => setStepCount(event.target.value)}
      />
      <select aria-label="Speed" value={speed} onChange={(event) => setSpeed(event.target.value)}>
        <option value="auto">Automatic speed</option>
        {SAMPLE_RATES.map((rate) => (
          <option key={rate} value={rate}>
            {formatCount(rate)} samples/s
          </option>
        ))}
        <option value="real" disabled={!hasSampleRate}>
          Real time
        </option>
        <option value="0">Full speed</option>
      </select>
      <div className={`status ${state}`} title={detail} data-state={state}>
        <span>
          <b>{state === "idle" ? "ready" : state}</b>{" "}
          {samples ? `${formatCount(samples)}${total ? ` of ${formatCount(total)}` : ""}` : detail}
        </span>
        <progress
          max={total || 1}
          value={["loading", "compiling", "fitting"].includes(state) ? undefined : (samples ?? 0)}
        />
      </div>
    </div>
  );
}
