/** The state that components render. The graph's text is in `document.ts`. */

import { create } from "zustand";
import type {
  Diagnostic,
  Diagram,
  GraphEdge,
  Plot,
  Results,
  RunError,
  Scope,
  Status,
  StoredGraph,
  SweepProgress,
  SweepResult,
} from "./types";

export type Selection = { node?: string; edge?: string };
export type CompletedRun = { text: string; results: Results };

type State = {
  diagram: Diagram | null;
  diagnostics: Diagnostic[];
  /** Whether the text does not parse, so that `diagram` shows an earlier text. */
  isStale: boolean;
  isModified: boolean;
  hasPinnedNodes: boolean;
  canUndo: boolean;
  canRedo: boolean;
  /** The file's content after an outside edit, while the editor has unsaved changes. */
  conflict: StoredGraph | null;
  isConnected: boolean;
  notice: { text: string; isError: boolean } | null;
  selection: Selection;
  tab: "Inspector" | "YAML";
  input: string | null;
  output: string;
  speed: string;
  status: Status;
  runError: RunError | null;
  run: CompletedRun | null;
  baseline: CompletedRun | null;
  scopes: Scope[];
  plots: Record<string, Plot[]>;
  audio: { signal: string; url: string } | null;
  sweep: (SweepProgress & { result?: SweepResult }) | null;
};

export const useStore = create<State>(() => ({
  diagram: null,
  diagnostics: [],
  isStale: false,
  isModified: false,
  hasPinnedNodes: false,
  canUndo: false,
  canRedo: false,
  conflict: null,
  isConnected: true,
  notice: null,
  selection: {},
  tab: "Inspector",
  input: null,
  output: "",
  speed: "auto",
  status: { state: "idle" },
  runError: null,
  run: null,
  baseline: null,
  scopes: [],
  plots: {},
  audio: null,
  sweep: null,
}));
export const { getState, setState } = useStore;

export function showNotice(text: string, isError = false): void {
  setState({ notice: { text, isError } });
}

export function showError(error: unknown): void {
  showNotice(capitalizeText(error instanceof Error ? error.message : String(error)), true);
}

export function capitalizeText(text: string): string {
  return text.replace(/^[a-z]+(?= )/, (word) => word.charAt(0).toUpperCase() + word.slice(1));
}

export function formatEdge({ source, target }: GraphEdge): string {
  return `${source.join(".")} -> ${target.join(".")}`;
}

/** It survives edits to other edges, unlike the index. Parallel edges are numbered. */
export function getEdgeId(edge: GraphEdge, edges: GraphEdge[]): string {
  const ordinal = edges
    .filter((other) => other.signal === edge.signal && formatEdge(other) === formatEdge(edge))
    .indexOf(edge);
  return formatEdge(edge) + (ordinal > 0 ? ` ${ordinal}` : "");
}

export function findEdge(id: string | null | undefined): GraphEdge | undefined {
  const edges = getState().diagram?.edges ?? [];
  return id ? edges.find((edge) => getEdgeId(edge, edges) === id) : undefined;
}
