/** Saving, outside edits, and the browser's copy of unsaved work. */

import { callServer, query } from "./api";
import {
  analyzeDocument,
  documentEvents,
  enqueueRequest,
  getDraft,
  graphPath,
  initializeDocument,
  replaceDocument,
} from "./document";
import { getState, setState, showNotice } from "./store";
import type { Catalog, StoredGraph } from "./types";

const POLL_INTERVAL_MS = 1000;

/** The file as it was last read or written. */
let stored: StoredGraph;
let storageKey: string;

export async function loadDocument(catalog: Catalog): Promise<void> {
  storageKey = `draft:${catalog.directory}/${graphPath}`;
  const file = await callServer<StoredGraph>("read_graph", {
    path: graphPath,
    template: query.get("template"),
  });
  const backup: { stored: StoredGraph; draft: StoredGraph } | null = JSON.parse(
    localStorage.getItem(storageKey) ?? "null",
  );
  stored = backup?.stored ?? file;
  setState({ input: sessionStorage.getItem(storageKey) ?? catalog.input });
  documentEvents.addEventListener("change", backUpDraft);
  initializeDocument(stored.text, stored.positions);
  if (backup) {
    replaceDocument(backup.draft.text, backup.draft.positions);
    showNotice("Your unsaved changes are restored. Undo returns to the saved file.");
  } else if (file.revision === null && file.text) {
    showNotice(`This is a copy of a bundled graph. Saving writes ${graphPath}.`);
  }
  handleFileContent(file);
  pollFile();
}

export function selectRecording(input: string): void {
  sessionStorage.setItem(storageKey, input);
  setState({ input });
  analyzeDocument();
}

function backUpDraft(): void {
  const draft = getDraft();
  const isModified =
    draft.text !== stored.text || JSON.stringify(draft.positions) !== JSON.stringify(stored.positions);
  setState({ isModified });
  if (isModified) localStorage.setItem(storageKey, JSON.stringify({ stored, draft }));
  else localStorage.removeItem(storageKey);
}

async function checkFile(): Promise<void> {
  handleFileContent(await callServer<StoredGraph>("read_graph", { path: graphPath }));
}

function pollFile(): void {
  // A failure needs no notice here: the lost connection is shown, and saving reports an unreadable file.
  setTimeout(() => enqueueRequest(() => checkFile().catch(() => {})).then(pollFile), POLL_INTERVAL_MS);
}

function handleFileContent(file: StoredGraph): void {
  if (file.revision === stored.revision || file.revision === null) {
    setState({ conflict: null });
  } else if (!getState().isModified || file.text === getDraft().text) {
    acceptFile(file);
    showNotice(`${graphPath} changed on disk, and is reloaded.`);
  } else if (file.revision !== getState().conflict?.revision) {
    setState({ conflict: file });
  }
}

export function acceptFile(file: StoredGraph): void {
  stored = file;
  replaceDocument(file.text, file.positions);
  setState({ conflict: null });
  backUpDraft();
}

/** The server writes only if the file is still at `expected`. */
export function saveDocument(expected?: StoredGraph): Promise<unknown> {
  return enqueueRequest(async () => {
    const draft = getDraft();
    const { revision } = await callServer<{ revision: string | null }>("save_graph", {
      draft,
      revision: (expected ?? stored).revision,
    });
    if (revision === null) {
      showNotice(`Not saved: ${graphPath} changed on disk.`, true);
      return checkFile();
    }
    stored = { text: draft.text, positions: draft.positions, revision };
    setState({ conflict: null });
    backUpDraft();
    showNotice(`Saved ${graphPath}.`);
  });
}
