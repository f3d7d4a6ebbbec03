/** The YAML pane's highlighting, completion and diagnostics. */

import { acceptCompletion, autocompletion, type CompletionContext } from "@codemirror/autocomplete";
import { defaultKeymap, indentWithTab } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import type { Text } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { callServer } from "./api";
import type { Diagnostic } from "./types";

const highlightStyle = HighlightStyle.define([
  { tag: tags.propertyName, color: "var(--separator)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
  { tag: tags.string, color: "var(--source)" },
  { tag: tags.punctuation, color: "var(--muted)" },
]);

async function completeWord(context: CompletionContext) {
  const { doc } = context.state;
  const from = context.matchBefore(/\w[\w-]*/)?.from ?? context.pos;
  if (from === context.pos && !context.explicit && !context.matchBefore(/[$.]|[:>] /)) return null;
  const words = await callServer<Record<string, string>>("list_completions", {
    before: doc.sliceString(0, from),
    after: doc.sliceString(context.pos),
  });
  const options = Object.entries(words).map(([word, help]) => ({
    label: word.replace(/: $/, ""),
    apply: word,
    info: help || undefined,
  }));
  return { from, options, validFor: /^(\w[\w-]*)?$/ };
}

export const yamlExtensions = [
  lineNumbers(),
  lintGutter(),
  highlightActiveLine(),
  bracketMatching(),
  yaml(),
  syntaxHighlighting(highlightStyle),
  autocompletion({ override: [completeWord], icons: false }),
  keymap.of([{ key: "Tab", run: acceptCompletion }, indentWithTab, ...defaultKeymap, ...searchKeymap]),
  EditorView.lineWrapping,
  EditorView.contentAttributes.of({ "aria-label": "YAML text" }),
];

export function locateDiagnostic(doc: Text, diagnostic: Diagnostic): { from: number; to: number } {
  const line = doc.line(Math.min(Math.max(diagnostic.line, 1), doc.lines));
  const from = Math.min(line.from + Math.max(diagnostic.column - 1, 0), line.to);
  return { from, to: from + (/^[^\s,}:]*/.exec(doc.sliceString(from, line.to))?.[0].length ?? 0) };
}

export function markDiagnostics(editor: EditorView, diagnostics: Diagnostic[]): void {
  const marks = diagnostics.map((item) => ({
    ...locateDiagnostic(editor.state.doc, item),
    message: item.message,
    severity: "error" as const,
  }));
  editor.dispatch(setDiagnostics(editor.state, marks));
}
