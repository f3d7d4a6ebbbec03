/** The diagram. Each gesture becomes an action that the server applies to the text. */

import {
  Background,
  type Connection,
  ConnectionLineType,
  Controls,
  getViewportForBounds,
  Panel,
  ReactFlow,
  useNodesState,
  useReactFlow,
} from "@xyflow/react";
import { type DragEvent, useCallback, useEffect, useMemo, useRef, useState } from "react";
import { callServer, openGraph } from "../api";
import { applyActions, createAction, getCurrentPositions, getDraft, replaceDocument } from "../document";
import { openScope } from "../run";
import { findEdge, getEdgeId, getState, setState, showError, useStore } from "../store";
import type { GraphEdge, GraphNode, Point, Positions } from "../types";
import { Button } from "./controls";
import { type BoxNode, BoxShape, CELL_SIZE, computeBounds, EdgeShape, type SignalEdge } from "./shapes";

export const ENTRY_MEDIA_TYPE = "application/x-flowbss-node";
const NODE_TYPES = { box: BoxShape };
const EDGE_TYPES = { signal: EdgeShape };
const MIN_ZOOM = 0.05;
const CONTROLS_HEIGHT = 28;
const SNAP_GRID: Point = [CELL_SIZE, CELL_SIZE];
const INSERTION_WIDTH = 26;

export function openBlock(node: GraphNode): void {
  callServer<{ path: string }>("locate_block", { draft: getDraft(), graph: node.label }).then(
    (target) => openGraph(target, "_blank"),
    showError,
  );
}

function getOrigin({ position, data }: BoxNode): Point {
  return [
    Math.round(position.x / CELL_SIZE) - data.node.extent[0],
    Math.round(position.y / CELL_SIZE) - data.node.extent[1],
  ];
}

function findNode(name: string): GraphNode | undefined {
  return getState().diagram?.nodes.find((node) => node.name === name);
}

function connectPorts({ source, sourceHandle, target, targetHandle }: Connection): void {
  const formatPort = (name: string, port: string | null, side: "inputs" | "outputs") =>
    findNode(name)?.[side][0]?.name === port ? name : `${name}.${port}`;
  const ends = Object.fromEntries(
    [source, target].map((name) => [name, findNode(name)?.origin ?? [0, 0]]),
  ) as Positions;
  const positions = getState().hasPinnedNodes ? { ...getCurrentPositions(), ...ends } : undefined;
  applyActions(
    [
      createAction(
        "connect_ports",
        formatPort(source, sourceHandle, "outputs"),
        formatPort(target, targetHandle, "inputs"),
      ),
    ],
    { positions },
  );
}

/** With pinned nodes, those downstream move to the right. Otherwise the automatic layout makes space. */
function insertNode(node: unknown, edge: GraphEdge): Promise<unknown> {
  const actions = [createAction("add_node", node), createAction("insert_node", edge.index)];
  const target = findNode(edge.target[0]);
  if (!target || !getState().hasPinnedNodes) return applyActions(actions);
  const [x, y] = target.origin;
  const shifted = Object.entries(getCurrentPositions()).map(([name, point]) => [
    name,
    [point[0] + (point[0] >= x ? INSERTION_WIDTH : 0), point[1]],
  ]);
  return applyActions(actions, {
    positions: Object.fromEntries(shifted),
    position: [x + target.extent[0] + INSERTION_WIDTH / 2 - 2, y],
  });
}

function findEdgeIdAt(event: DragEvent): string | null {
  return (event.target as Element).closest(".react-flow__edge")?.getAttribute("data-id") ?? null;
}

export function Canvas() {
  const diagram = useStore((state) => state.diagram);
  const selection = useStore((state) => state.selection);
  const isStale = useStore((state) => state.isStale);
  const hasPinnedNodes = useStore((state) => state.hasPinnedNodes);
  const flow = useReactFlow<BoxNode, SignalEdge>();
  const [nodes, setNodes, onNodesChange] = useNodesState<BoxNode>([]);
  const container = useRef<HTMLDivElement>(null);
  const hasUserViewport = useRef(false);
  const [dropEdgeId, setDropEdgeId] = useState<string | null>(null);

  useEffect(() => {
    setNodes((previous) =>
      (diagram?.nodes ?? []).map((node) => {
        const [left, top, right, bottom] = node.extent.map(
          (value) => value * CELL_SIZE,
        ) as GraphNode["extent"];
        const position = { x: node.origin[0] * CELL_SIZE + left, y: node.origin[1] * CELL_SIZE + top };
        const old = previous.find(({ id }) => id === node.name);
        const isUnchanged =
          old && JSON.stringify([old.data.node, old.position]) === JSON.stringify([node, position]);
        if (old && (isUnchanged || old.dragging)) return old;
        return {
          selected: getState().selection.node === node.name,
          ...old,
          id: node.name,
          type: "box",
          position,
          width: right - left,
          height: bottom - top,
          data: { node },
        };
      }),
    );
  }, [diagram, setNodes]);

  useEffect(() => {
    setNodes((previous) =>
      previous.map((node) =>
        node.selected === (node.id === selection.node) ? node : { ...node, selected: !node.selected },
      ),
    );
  }, [selection, setNodes]);

  const fitDiagram = useCallback(() => {
    const [current, element] = [getState().diagram, container.current];
    if (!current || !element) return;
    const bounds = computeBounds(current.nodes, current.edges, CELL_SIZE);
    flow.setViewport(
      getViewportForBounds(
        bounds,
        element.clientWidth,
        element.clientHeight - CONTROLS_HEIGHT,
        MIN_ZOOM,
        1,
        0,
      ),
    );
  }, [flow]);

  // The automatic layout may move any box, so the view follows it.
  const automaticLayout = hasPinnedNodes ? "" : JSON.stringify(diagram?.nodes.map((node) => node.origin));
  useEffect(
    () => void (automaticLayout && !hasUserViewport.current && fitDiagram()),
    [automaticLayout, fitDiagram],
  );
  useEffect(() => {
    const observer = new ResizeObserver(
      () => hasUserViewport.current || getState().hasPinnedNodes || fitDiagram(),
    );
    if (container.current) observer.observe(container.current);
    return () => observer.disconnect();
  }, [fitDiagram]);
  const hasDiagram = Boolean(diagram);
  useEffect(() => void (hasDiagram && fitDiagram()), [hasDiagram, fitDiagram]);

  const movedIds = nodes
    .filter((node) => `${getOrigin(node)}` !== `${node.data.node.origin}`)
    .map(({ id }) => id)
    .join(" ");
  const previousEdges = useRef(new Map<string, SignalEdge>());
  const edges = useMemo(() => {
    const items = diagram?.edges ?? [];
    const moved = new Set(movedIds.split(" "));
    const detachedSignals = new Set(
      items
        .filter(({ source, target }) => moved.has(source[0]) || moved.has(target[0]))
        .map((edge) => edge.signal),
    );
    // Branches are drawn first, so that they pass behind the label of their signal.
    const current = items
      .toSorted((a, b) => Number(b.is_branch) - Number(a.is_branch))
      .map((edge): SignalEdge => {
        const id = getEdgeId(edge, items);
        const [[source, sourceHandle], [target, targetHandle]] = [edge.source, edge.target];
        const data = { edge, isBranch: edge.is_branch, isDetached: detachedSignals.has(edge.signal) };
        return {
          id,
          type: "signal",
          source,
          sourceHandle,
          target,
          targetHandle,
          data,
          selected: id === selection.edge || id === dropEdgeId,
        };
      });
    // An unchanged edge keeps its object, so that it is not rendered again.
    previousEdges.current = new Map(
      current.map((edge) => {
        const key = JSON.stringify(edge);
        return [key, previousEdges.current.get(key) ?? edge];
      }),
    );
    return [...previousEdges.current.values()];
  }, [diagram, movedIds, selection.edge, dropEdgeId]);

  useEffect(() => {
    function handleKey(event: KeyboardEvent) {
      if ((event.target as Element).closest("input, select, dialog, .cm-editor")) return;
      const names = flow.getNodes().flatMap((node) => (node.selected ? [node.id] : []));
      const edge = findEdge(getState().selection.edge);
      if (event.key === "Delete" || event.key === "Backspace") {
        const actions = names.length
          ? names.map((name) => createAction("delete_node", name))
          : edge && [createAction("delete_edge", edge.index)];
        if (actions) applyActions(actions);
      } else if (event.key === "d" && (event.ctrlKey || event.metaKey)) {
        applyActions(names.map((name) => createAction("duplicate_node", name)));
      } else if (event.key === "Escape") setState({ selection: {} });
      else return;
      event.preventDefault();
    }
    addEventListener("keydown", handleKey);
    return () => removeEventListener("keydown", handleKey);
  }, [flow]);

  function handleDrop(event: DragEvent) {
    event.preventDefault();
    setDropEdgeId(null);
    const node = JSON.parse(event.dataTransfer.getData(ENTRY_MEDIA_TYPE) || "null");
    const edge = findEdge(findEdgeIdAt(event));
    const { x, y } = flow.screenToFlowPosition({ x: event.clientX, y: event.clientY });
    const position: Point = [Math.round(x / CELL_SIZE), Math.round(y / CELL_SIZE)];
    if (node && edge) insertNode(node, edge).then(fitDiagram);
    else if (node)
      applyActions([createAction("add_node", node)], { positions: getCurrentPositions(), position });
  }

  const isEmpty = diagram?.nodes.every((node) => node.is_unused);
  return (
    <ReactFlow
      className={isStale ? "stale" : ""}
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      onNodesChange={onNodesChange}
      onConnect={connectPorts}
      onNodeClick={(event, { id }) => event.ctrlKey || event.metaKey || setState({ selection: { node: id } })}
      onNodeDoubleClick={(_, { data }) => data.node.kind === "block" && openBlock(data.node)}
      onNodeDragStop={(_event, _node, moved) =>
        replaceDocument(getDraft().text, {
          ...getCurrentPositions(),
          ...Object.fromEntries(moved.map((node) => [node.id, getOrigin(node)])),
        })
      }
      onEdgeClick={(_, { id, data }) => {
        setState({ selection: { edge: id } });
        if (data) openScope(data.edge);
      }}
      onPaneClick={() => setState({ selection: {} })}
      onDragOver={(event) => {
        event.preventDefault();
        setDropEdgeId(findEdgeIdAt(event));
      }}
      onDrop={handleDrop}
      connectionLineType={ConnectionLineType.SmoothStep}
      connectionRadius={28}
      deleteKeyCode={null}
      zoomOnDoubleClick={false}
      snapToGrid
      snapGrid={SNAP_GRID}
      minZoom={MIN_ZOOM}
      onInit={fitDiagram}
      onMove={(event) => {
        hasUserViewport.current ||= Boolean(event);
      }}
      ref={container}
    >
      <Background gap={2 * CELL_SIZE} />
      <Controls showInteractive={false} orientation="horizontal" />
      <Panel position="top-right">
        {hasPinnedNodes && (
          <Button
            title="Unpin every node"
            onClick={() => {
              hasUserViewport.current = false;
              replaceDocument(getDraft().text, {});
            }}
          >
            Arrange
          </Button>
        )}
      </Panel>
      {isEmpty && (
        <Panel position="top-center" className="hint">
          Drag in nodes, then connect their ports.
        </Panel>
      )}
    </ReactFlow>
  );
}
