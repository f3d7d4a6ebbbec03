/** Problems, notices, and the dialogs that the server's state opens. */

import { useEffect, useState } from "react";
import { callServer } from "../api";
import { editor, getDraft, graphPath } from "../document";
import { acceptFile, saveDocument } from "../persistence";
import { sendCommand } from "../run";
import { capitalizeText, setState, showError, useStore } from "../store";
import type { Diagnostic } from "../types";
import { locateDiagnostic } from "../yaml";
import { Button, Dialog, IconButton } from "./controls";

const NOTICE_DURATION_MS = 5000;

function revealDiagnostic(diagnostic: Diagnostic) {
  setState({ tab: "YAML", selection: { node: diagnostic.node ?? undefined } });
  editor.dispatch({
    selection: { anchor: locateDiagnostic(editor.state.doc, diagnostic).from },
    scrollIntoView: true,
  });
  requestAnimationFrame(() => editor.focus());
}

export function Problems() {
  const diagnostics = useStore((state) => state.diagnostics);
  const runError = useStore((state) => state.runError);
  const isEmpty = !getDraft().text.trim();
  if (isEmpty || !(diagnostics.length || runError)) return null;
  return (
    <section className="problems scroll" aria-label="Problems">
      {runError && (
        <div role="alert">
          <b>run</b>
          <span>{capitalizeText(runError.message)}</span>
          <IconButton icon="close" label="Dismiss" onClick={() => setState({ runError: null })} />
        </div>
      )}
      {diagnostics.map((item) => (
        <Button key={JSON.stringify(item)} onClick={() => revealDiagnostic(item)}>
          <b>{item.line ? `line ${item.line}` : (item.node ?? "graph")}</b>
          <span>{capitalizeText(item.message)}</span>
        </Button>
      ))}
    </section>
  );
}

export function Notice() {
  const notice = useStore((state) => state.notice);
  useEffect(() => {
    const timer = setTimeout(
      () => setState({ notice: null }),
      NOTICE_DURATION_MS * (notice?.isError ? 2 : 1),
    );
    return () => clearTimeout(timer);
  }, [notice]);
  return (
    notice && (
      <div role="status" className={notice.isError ? "notice error" : "notice"}>
        {notice.text}
      </div>
    )
  );
}

export function Banners() {
  const isConnected = useStore((state) => state.isConnected);
  const conflict = useStore((state) => state.conflict);
  const [difference, setDifference] = useState<string[] | null>(null);
  const showDifference = () =>
    callServer<{ lines: string[] }>("compare_with_file", { draft: getDraft() }).then(
      ({ lines }) => setDifference(lines),
      showError,
    );
  return (
    <div className="banners">
      {!isConnected && (
        <div role="alert">
          The connection to flowbss edit is lost. Your changes are kept in this browser, and return if you
          restart it in the same directory.
        </div>
      )}
      {conflict && (
        <div role="alert">
          {graphPath} changed on disk, and you have unsaved changes.
          <Button onClick={showDifference}>Show the difference</Button>
          <Button title="Undo brings your version back" onClick={() => acceptFile(conflict)}>
            Load the file
          </Button>
          <Button onClick={() => saveDocument(conflict)}>Overwrite the file</Button>
        </div>
      )}
      {difference && (
        <Dialog title="From the file to your version" onClose={() => setDifference(null)}>
          <pre className="scroll">
            {[...difference.entries()].map(([number, line]) => (
              <div key={number} data-change={line.charAt(0)}>
                {line}
              </div>
            ))}
          </pre>
        </Dialog>
      )}
    </div>
  );
}

export function SweepDialog() {
  const sweep = useStore((state) => state.sweep);
  if (!sweep) return null;
  const { completed, total, result } = sweep;
  function closeDialog() {
    if (!result) sendCommand("stop");
    setState({ sweep: null });
  }
  return (
    <Dialog title="Sweep" onClose={closeDialog}>
      {result ? (
        <div className="scroll">
          <table>
            <thead>
              <tr>
                {result.header.map((name) => (
                  <th key={name}>{name}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {result.rows.map((row) => (
                <tr key={row.join()}>
                  {result.header.map((name, i) => (
                    <td key={name}>{row[i]}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
          <p>
            <small>{result.legend}</small>
          </p>
          <p>
            The results and the report are in <code>{result.directory}</code>.
          </p>
        </div>
      ) : (
        <>
          <progress max={total || 1} value={total ? completed : undefined} />
          <p>{total ? `${completed} of ${total} runs` : "Starting"}. Closing this dialog stops the sweep.</p>
        </>
      )}
    </Dialog>
  );
}
