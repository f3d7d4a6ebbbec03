/** The start page: the user's graphs, and the bundled ones to copy. */

import { useEffect, useState } from "react";
import { callServer, openGraph } from "../api";
import { showError } from "../store";
import { toggleTheme } from "../theme";
import type { BundledGraph, Catalog, Diagram, FileList, View } from "../types";
import { Button, IconButton } from "./controls";
import { Notice } from "./messages";
import { computeBounds } from "./shapes";

function createGraph(template?: string) {
  callServer<{ path: string }>("create_graph", { template }).then(openGraph, showError);
}

export function Gallery({ catalog }: { catalog: Catalog }) {
  const [paths, setPaths] = useState<string[]>([]);
  const [diagrams, setDiagrams] = useState<Record<string, Diagram | null>>({});
  useEffect(() => {
    async function loadContent() {
      setPaths((await callServer<FileList>("list_files")).graphs);
      // One at a time, so that a click does not wait for all of them.
      for (const { name } of catalog.graphs.toSorted((a, b) => Number(a.has_input) - Number(b.has_input))) {
        const { diagram } = await callServer<View>("preview_graph", { name });
        setDiagrams((previous) => ({ ...previous, [name]: diagram }));
      }
    }
    loadContent().catch(showError);
  }, [catalog]);
  const renderCards = (hasInput: boolean) => (
    <div className="cards">
      {catalog.graphs.map(
        (graph) =>
          graph.has_input === hasInput && (
            <GraphCard key={graph.name} graph={graph} diagram={diagrams[graph.name]} />
          ),
      )}
    </div>
  );
  return (
    <div className="gallery">
      <header>
        <h1 className="logo">flowbss</h1>
        <p>
          Choosing a graph copies it into <code>{catalog.directory}</code>.
        </p>
        <Button className="primary" onClick={() => createGraph()}>
          New empty graph
        </Button>
        <IconButton icon="theme" label="Switch between light and dark" onClick={toggleTheme} />
      </header>
      {paths.length > 0 && <h3>Your graphs</h3>}
      <div className="actions scroll">
        {paths.map((path) => (
          <Button key={path} onClick={() => openGraph({ path })}>
            {path}
          </Button>
        ))}
      </div>
      <h3>Simulations</h3>
      {renderCards(false)}
      <h3>For your recordings</h3>
      {renderCards(true)}
      <Notice />
    </div>
  );
}

function GraphCard({ graph, diagram }: { graph: BundledGraph; diagram?: Diagram | null }) {
  return (
    <Button className="graph-card" onClick={() => createGraph(graph.name)}>
      <div className="thumbnail">{diagram && <Thumbnail diagram={diagram} />}</div>
      <strong>{graph.title}</strong>
      <small>{graph.summary}</small>
      <code>{graph.name}</code>
    </Button>
  );
}

function Thumbnail({ diagram }: { diagram: Diagram }) {
  const boxes = diagram.nodes
    .filter((node) => !node.is_unused)
    .map(({ name, role, origin: [x, y], extent: [left, top, right, bottom] }) => ({
      name,
      role,
      x: x + left,
      y: y + top,
      width: right - left,
      height: bottom - top,
    }));
  const { x, y, width, height } = computeBounds(
    diagram.nodes.filter((node) => !node.is_unused),
    diagram.edges,
    1,
  );
  return (
    <svg viewBox={`${x} ${y} ${width} ${height}`} aria-hidden="true">
      {diagram.edges.map(({ index, route }) => (
        <polyline key={index} points={route.join(" ")} />
      ))}
      {boxes.map(({ name, role, ...rect }) => (
        <rect key={name} className={`role-${role}`} rx={1} {...rect} />
      ))}
    </svg>
  );
}
