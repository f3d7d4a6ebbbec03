/** The connection to the run subprocess: its commands and its events. */

import { buildUrl } from "./api";
import { analyzeDocument, documentEvents, getDraft } from "./document";
import { getState, setState, showNotice, useStore } from "./store";
import type { GraphEdge, RunEvent, RunState, Scope, ScopeFrame } from "./types";

const RECONNECT_DELAY_MS = 1000;
const STATUS_INTERVAL_MS = 150;
const MAX_SCOPES = 4;
const MAX_RECORDED_SIGNALS = 32;
const AUTO_RUN_SECONDS = 5;

/** The latest frame of each scope. Frames bypass React: `frameEvents` dispatches the scope's id. */
export const frames = new Map<string, [ScopeFrame, Float32Array]>();
export const frameEvents = new EventTarget();

let socket: WebSocket | undefined;
let nextStatusTime = 0;
let runningText = "";
let watchedViews = "";

export function isActive(state: RunState): boolean {
  return !["idle", "finished", "stopped", "failed"].includes(state);
}

export function sendCommand(type: string, fields: object = {}): void {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type, ...fields }));
}

export function initializeRuns(): void {
  connectSocket();
  useStore.subscribe(watchViews);
  documentEvents.addEventListener("valid", () => {
    const { text } = getDraft();
    if (isActive(getState().status.state) && text !== runningText) {
      runningText = text;
      sendCommand("update", { text });
    }
  });
}

function connectSocket(): void {
  socket = new WebSocket(buildUrl(`ws://${location.host}/run`));
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    watchedViews = "";
    setState({ isConnected: true });
    analyzeDocument();
  };
  socket.onclose = () => {
    setState({ isConnected: false, status: { state: "idle" }, sweep: null });
    setTimeout(connectSocket, RECONNECT_DELAY_MS);
  };
  socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
    const length = new DataView(data).getUint32(0, true);
    handleEvent(
      JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length))),
      data.slice(4 + length),
    );
  };
}

function handleEvent(event: RunEvent, payload: ArrayBuffer): void {
  const state = getState();
  switch (event.type) {
    case "scope":
      frames.set(event.id, [event, new Float32Array(payload)]);
      frameEvents.dispatchEvent(new Event(event.id));
      break;
    case "status":
      // The sample count arrives with every frame, and each update lays out the page.
      if (event.state === "running" && state.status.state === "running" && performance.now() < nextStatusTime)
        break;
      nextStatusTime = performance.now() + STATUS_INTERVAL_MS;
      setState({ status: event });
      break;
    case "plots":
      setState({ plots: { ...state.plots, [event.node]: event.plots } });
      break;
    case "results":
      setState({ run: { text: runningText, results: event } });
      break;
    case "error":
      setState({
        runError: { message: event.message, node: event.node?.split("/")[0] ?? null },
        sweep: null,
      });
      break;
    case "audio":
      if (state.audio) URL.revokeObjectURL(state.audio.url);
      setState({
        audio: { signal: event.id, url: URL.createObjectURL(new Blob([payload], { type: "audio/wav" })) },
      });
      break;
    case "sweep":
      if (state.sweep) setState({ sweep: event });
      break;
    case "sweep_result":
      setState({ sweep: { completed: 1, total: 1, result: event } });
  }
}

/** The scopes whose signal still exists, after the two that show the effect of dropping components. */
export function listScopes(): Scope[] {
  const { diagram, scopes } = getState();
  const selection = diagram?.component_selection;
  const comparison = (["before", "after"] as const).flatMap((id): Scope[] =>
    selection
      ? [
          {
            id,
            signal: selection[id],
            kind: "waveform",
            title: id,
            ...scopes.find((scope) => scope.id === id),
          },
        ]
      : [],
  );
  return [
    ...comparison,
    ...scopes.filter((scope) => !scope.title && diagram?.edges.some((edge) => edge.signal === scope.signal)),
  ];
}

function watchViews(): void {
  const { diagram, selection } = getState();
  const selected = diagram?.nodes.find(
    (node) => node.name === selection.node && node.kind !== "endpoint" && !node.is_bypassed,
  );
  const nodes = new Set([selected?.name, diagram?.component_selection?.node].filter(Boolean));
  // A view without a kind sends no frames, but keeps a history for a scope that opens after the run.
  const signals = [...new Set(diagram?.edges.map((edge) => edge.signal))].slice(0, MAX_RECORDED_SIGNALS);
  const views = [
    ...signals.map((signal) => ({ id: "", signal })),
    ...listScopes().map(({ id, signal, kind }) => ({ id, signal, kind })),
    ...[...nodes].map((node) => ({ id: `node ${node}`, node })),
  ];
  if (JSON.stringify(views) !== watchedViews) {
    watchedViews = JSON.stringify(views);
    sendCommand("watch", { views });
  }
}

export function openScope({ signal, is_complex }: GraphEdge): void {
  const { scopes } = getState();
  if (listScopes().some((scope) => scope.signal === signal)) return;
  const scope: Scope = { id: `signal ${signal}`, signal, kind: is_complex ? "constellation" : "waveform" };
  setState({ scopes: [...scopes, scope].slice(-MAX_SCOPES) });
}

export function setSpeed(speed: string): void {
  const { samples, sample_rate } = getState().diagram ?? {};
  const rate =
    speed === "auto" ? samples && samples / AUTO_RUN_SECONDS : speed === "real" ? sample_rate : Number(speed);
  setState({ speed });
  sendCommand("speed", { samples_per_second: rate || null });
}

async function checkRunnable(): Promise<boolean> {
  await analyzeDocument();
  const { diagnostics, diagram, input } = getState();
  if (diagram?.has_input && !input) showNotice("Choose a recording for the input first.", true);
  else if (diagnostics.length) showNotice("Correct the problems under the diagram first.", true);
  else return true;
  return false;
}

function getRunFields() {
  const { diagram, input } = getState();
  const { text, path } = getDraft();
  return { text, path, input: (diagram?.has_input && input) || null };
}

export async function startRun(paused = false): Promise<boolean> {
  if (!(await checkRunnable())) return false;
  const { diagram, output, speed } = getState();
  runningText = getDraft().text;
  setState({ runError: null, run: null, status: { state: "loading" } });
  setSpeed(speed);
  sendCommand("start", { ...getRunFields(), output: (diagram?.has_output && output) || null, paused });
  return true;
}

export function toggleRun(): void {
  const { state } = getState().status;
  if (isActive(state)) sendCommand(state === "paused" ? "resume" : "pause");
  else startRun();
}

export async function stepRun(count: number): Promise<void> {
  if (isActive(getState().status.state) || (await startRun(true))) sendCommand("step", { count });
}

export async function requestAudio(signal: string, channel: number): Promise<void> {
  if (await checkRunnable()) sendCommand("audio", { ...getRunFields(), id: signal, signal, channel });
}

export async function startSweep(): Promise<void> {
  if (!(await checkRunnable())) return;
  setState({ runError: null, sweep: { completed: 0, total: 0 } });
  sendCommand("sweep", getRunFields());
}
