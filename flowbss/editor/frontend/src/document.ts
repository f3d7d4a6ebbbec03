/** The one document: CodeMirror's state holds the text, the pinned positions, and the undo history of both views. */

import { history, invertedEffects, isolateHistory, redoDepth, undoDepth } from "@codemirror/commands";
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { callServer, query } from "./api";
import { getState, setState, showError, showNotice } from "./store";
import type { Action, Point, Positions, View } from "./types";
import { markDiagnostics, yamlExtensions } from "./yaml";

const SLIDER_EVENT = "input.type.slider";
const positionsEffect = StateEffect.define<Positions>();
const positionsField = StateField.define<Positions>({
  create: () => ({}),
  update: (value, { effects }) => effects.findLast((effect) => effect.is(positionsEffect))?.value ?? value,
});

export const graphPath = query.get("graph") ?? "";
export const editor = new EditorView();
/** Dispatches "change" after any edit, and "valid" once the server finds no error in it. */
export const documentEvents = new EventTarget();

let requestQueue: Promise<unknown> = Promise.resolve();
let analyzedDraft = "";

export function getDraft() {
  return {
    path: graphPath,
    text: editor.state.sliceDoc(),
    positions: editor.state.field(positionsField),
    input: getState().input,
  };
}

export function initializeDocument(text: string, positions: Positions): void {
  const extensions = [
    // With a fixed separator, every byte of the text is preserved.
    EditorState.lineSeparator.of(text.includes("\r\n") ? "\r\n" : "\n"),
    EditorView.clipboardInputFilter.of((input, state) => input.replace(/\r?\n/g, state.lineBreak)),
    positionsField.init(() => positions),
    history({
      joinToEvent: (transaction, isAdjacent) => isAdjacent || transaction.isUserEvent(SLIDER_EVENT),
    }),
    invertedEffects.of(({ effects, startState }) =>
      effects.some((effect) => effect.is(positionsEffect))
        ? [positionsEffect.of(startState.field(positionsField))]
        : [],
    ),
    EditorView.updateListener.of(({ docChanged, state, startState }) => {
      if (docChanged || state.field(positionsField) !== startState.field(positionsField)) handleChange();
    }),
    yamlExtensions,
  ];
  editor.setState(EditorState.create({ doc: text, extensions }));
  handleChange();
}

function handleChange(): void {
  const { state } = editor;
  setState({
    canUndo: undoDepth(state) > 0,
    canRedo: redoDepth(state) > 0,
    hasPinnedNodes: Object.keys(state.field(positionsField)).length > 0,
  });
  documentEvents.dispatchEvent(new Event("change"));
  analyzeDocument();
}

/** Requests run one at a time, so that each starts from the result of the previous one. */
export function enqueueRequest<T>(request: () => Promise<T>): Promise<T | undefined> {
  const result = requestQueue
    .then(request)
    .catch((error) => void (getState().isConnected && showError(error)));
  requestQueue = result;
  return result;
}

export function analyzeDocument(): Promise<unknown> {
  return enqueueRequest(async () => {
    const draft = getDraft();
    if (JSON.stringify(draft) === analyzedDraft) return;
    const view = await callServer<View>("analyze_graph", { draft });
    showView(view, draft);
  });
}

function showView({ diagram, diagnostics }: View, draft: object): void {
  analyzedDraft = JSON.stringify(draft);
  setState({ diagram: diagram ?? getState().diagram, diagnostics, isStale: !diagram });
  if (analyzedDraft !== JSON.stringify(getDraft())) return;
  markDiagnostics(editor, diagnostics);
  if (!diagnostics.length) documentEvents.dispatchEvent(new Event("valid"));
}

/** One step of the undo history. Only the differing range is replaced, so that the cursor stays. */
export function replaceDocument(text: string, positions: Positions, isSliderEdit = false): void {
  const doc = editor.state.toText(text);
  const [before, after] = [editor.state.doc.toString(), doc.toString()];
  const length = Math.min(before.length, after.length);
  let [prefix, suffix] = [0, 0];
  while (prefix < length && before[prefix] === after[prefix]) prefix++;
  while (suffix < length - prefix && before.at(-1 - suffix) === after.at(-1 - suffix)) suffix++;
  const hasMoved = JSON.stringify(positions) !== JSON.stringify(getDraft().positions);
  editor.dispatch({
    changes: { from: prefix, to: before.length - suffix, insert: doc.slice(prefix, after.length - suffix) },
    effects: hasMoved ? [positionsEffect.of(positions)] : [],
    ...(isSliderEdit ? { userEvent: SLIDER_EVENT } : { annotations: isolateHistory.of("full") }),
  });
}

type EditOptions = { position?: Point; positions?: Positions; isSliderEdit?: boolean };
type EditResult = { text: string; positions: Positions; name: string | null; notes: string[]; view: View };

export function applyActions(actions: Action[], options: EditOptions = {}): Promise<EditResult | undefined> {
  return enqueueRequest(async () => {
    for (;;) {
      const original = getDraft();
      const draft = { ...original, positions: options.positions ?? original.positions };
      const result = await callServer<EditResult>("edit_graph", {
        draft,
        actions,
        position: options.position,
      });
      if (getDraft().text !== original.text) continue; // The user typed during the request.
      replaceDocument(result.text, result.positions, options.isSliderEdit);
      showView(result.view, getDraft());
      if (result.name) setState({ selection: { node: result.name } });
      if (result.notes.length) showNotice(result.notes.join(" "));
      return result;
    }
  });
}

export function createAction(method: string, ...values: unknown[]): Action {
  return { method, arguments: values };
}

export function applyAction(method: string, ...values: unknown[]): Promise<EditResult | undefined> {
  return applyActions([createAction(method, ...values)]);
}

/** Once one node is placed by hand, all are pinned, so that the automatic layout doesn't move the others. */
export function getCurrentPositions(): Positions {
  const nodes = getState().diagram?.nodes.filter((node) => !node.is_unused) ?? [];
  return { ...getDraft().positions, ...Object.fromEntries(nodes.map((node) => [node.name, node.origin])) };
}
