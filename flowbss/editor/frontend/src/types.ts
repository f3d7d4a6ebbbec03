/** The JSON of `service.py`, `view.py` and `execution/protocol.py`. Lengths on the canvas are in grid cells. */

export type Point = [x: number, y: number];
export type KeyPath = (string | number)[];
export type Positions = Record<string, Point>;
export type Action = { method: string; arguments: unknown[] };

export type Entry = { name: string; role: string; summary: string; node: Record<string, unknown> };
export type BundledGraph = { name: string; title: string; summary: string; has_input: boolean };
export type Catalog = {
  directory: string;
  entries: Entry[];
  graphs: BundledGraph[];
  formats: string[];
  input: string | null;
};
export type FileList = { graphs: string[]; recordings: string[] };
export type StoredGraph = { text: string; revision: string | null; positions: Positions };

export type Slider = {
  path: KeyPath;
  value: number;
  minimum: number;
  maximum: number;
  is_logarithmic: boolean;
  is_integer: boolean;
};
export type Matrix = { label: string; path: KeyPath; rows: string[][] };
export type Field = {
  name: string;
  help: string;
  default: string;
  limits: string;
  is_required: boolean;
  choices: string[];
  is_enumeration: boolean;
  accepts_matrix: boolean;
  path: KeyPath;
  text: string;
  matrices: Matrix[];
  slider: Slider | null;
};
export type Port = { name: string; help: string; offset: number };
export type GraphNode = {
  name: string;
  label: string;
  kind: "node" | "block" | "endpoint";
  role: string;
  is_adaptive: boolean;
  is_bypassed: boolean;
  is_unused: boolean;
  is_mirrored: boolean;
  help: string;
  summary: string[];
  origin: Point;
  extent: [left: number, top: number, right: number, bottom: number];
  inputs: Port[];
  outputs: Port[];
  fields: Field[];
};
export type GraphEdge = {
  index: number;
  source: [node: string, port: string];
  target: [node: string, port: string];
  signal: string;
  delay: number;
  label: string;
  is_complex: boolean;
  is_branch: boolean;
  channel_count: number | null;
  route: Point[];
};
export type ComponentSelection = {
  path: KeyPath;
  indices: number[];
  classes: string[];
  node: string;
  before: string;
  after: string;
};
export type Diagram = {
  nodes: GraphNode[];
  edges: GraphEdge[];
  settings: Field[];
  params: Field[];
  samples: number | null;
  sample_rate: number | null;
  has_input: boolean;
  has_output: boolean;
  has_sweep: boolean;
  component_selection: ComponentSelection | null;
};
export type Diagnostic = { message: string; node: string | null; line: number; column: number };
export type View = { diagram: Diagram | null; diagnostics: Diagnostic[] };

export const SCOPE_KINDS = ["waveform", "spectrum", "spectrogram", "histogram", "constellation"] as const;
export type ScopeKind = (typeof SCOPE_KINDS)[number];
export type Scope = { id: string; signal: string; kind: ScopeKind; title?: string };
export type ScopeFrame = {
  id: string;
  kind: ScopeKind;
  shape: [rows: number, columns: number];
  x_start: number;
  x_step: number;
  x_label: string;
  y_label: string;
  labels: string[];
  y_start: number;
  y_step: number;
};

/** A number that is not finite arrives as null. */
export type Vector = (number | null)[];
export type MaybeComplex<T> = T | { real: T; imaginary: T };
export type Curves = {
  type: "Curves";
  title: string;
  x: Vector;
  y: Vector[] | Vector;
  x_label: string;
  y_label: string;
  labels: string[];
};
export type Components = {
  type: "Components";
  title: string;
  traces: MaybeComplex<Vector[]>;
  weights: MaybeComplex<Vector[]>;
  sensors: string[];
};
export type Plot =
  | Curves
  | Components
  | { type: "Bars"; title: string; values: Vector; x_label: string; y_label: string; marked: number | null }
  | { type: "Responses"; title: string; taps: MaybeComplex<Vector[][]>; symbol: string }
  | { type: "PolesAndZeros"; title: string; poles: MaybeComplex<Vector>; zeros: MaybeComplex<Vector> }
  | { type: "Constellations"; title: string; samples: MaybeComplex<Vector[]>; points: MaybeComplex<Vector> };

export type RunState =
  "idle" | "loading" | "compiling" | "fitting" | "running" | "paused" | "finished" | "stopped" | "failed";
export type Status = { state: RunState; detail?: string; samples?: number; total?: number | null };
export type Results = {
  final: boolean;
  text: Record<string, [key: string, value: string][]>;
  curves: (Curves & { node: string })[];
};
export type SweepProgress = { completed: number; total: number };
export type SweepResult = { header: string[]; rows: string[][]; legend: string; directory: string };
export type RunError = { message: string; node: string | null };
export type RunEvent =
  | ({ type: "status" } & Status)
  | ({ type: "scope" } & ScopeFrame)
  | ({ type: "results" } & Results)
  | ({ type: "error" } & RunError)
  | ({ type: "sweep" } & SweepProgress)
  | ({ type: "sweep_result" } & SweepResult)
  | { type: "plots"; id: string; node: string; plots: Plot[] }
  | { type: "audio"; id: string };
