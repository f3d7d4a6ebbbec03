/** Node types and bundled graphs, by role. */

import { useState } from "react";
import { applyAction } from "../document";
import type { Entry } from "../types";
import { ENTRY_MEDIA_TYPE } from "./Canvas";
import { Button } from "./controls";

const ROLE_HEADINGS: Record<string, string> = {
  source: "Sources",
  channel: "Channels",
  separator: "Separators",
  estimator: "Estimators",
  measure: "Measures",
  utility: "Utilities",
  sink: "Sinks",
  block: "Bundled graphs",
};

export function filterEntries(entries: Entry[], search: string): Entry[] {
  const words = search.toLowerCase().split(" ");
  return entries.filter(({ name, role, summary }) =>
    words.every((word) => `${name} ${role} ${summary}`.toLowerCase().includes(word)),
  );
}

export function Palette({ entries }: { entries: Entry[] }) {
  const [search, setSearch] = useState("");
  const groups = Object.groupBy(filterEntries(entries, search), (entry) => entry.role);
  const roles = [...new Set([...Object.keys(ROLE_HEADINGS), ...Object.keys(groups)])].filter(
    (role) => groups[role],
  );
  return (
    <nav className="palette" aria-label="Palette">
      <input
        type="search"
        placeholder="Search nodes"
        aria-label="Search nodes"
        value={search}
        onChange={(event) => setSearch(event.target.value)}
      />
      <div className="scroll">
        {roles.map((role) => (
          <section key={role} className={`role-${role}`}>
            <h3>{ROLE_HEADINGS[role] ?? role}</h3>
            {groups[role]?.map(({ name, summary, node }) => (
              <Button
                key={name}
                className="entry"
                title={summary}
                draggable
                onDragStart={(event) => event.dataTransfer.setData(ENTRY_MEDIA_TYPE, JSON.stringify(node))}
                onClick={() => applyAction("add_node", node)}
              >
                {name}
              </Button>
            ))}
          </section>
        ))}
        {!roles.length && <p className="hint">No node matches.</p>}
      </div>
    </nav>
  );
}
