/** The boxes and edges of the canvas. */

import {
  BaseEdge,
  type Edge,
  type EdgeProps,
  getSmoothStepPath,
  Handle,
  type Node,
  type NodeProps,
  Position,
  useUpdateNodeInternals,
} from "@xyflow/react";
import { memo, useEffect, useRef } from "react";
import { useStore } from "../store";
import type { GraphEdge, GraphNode, Point } from "../types";

export const CELL_SIZE = 8;

export type BoxNode = Node<{ node: GraphNode }>;
/** While a box is being moved, the server's route no longer fits its edges. */
export type SignalEdge = Edge<{ edge: GraphEdge; isBranch: boolean; isDetached: boolean }>;

export function formatRoute(route: Point[]): string {
  return `M${route.map(([x, y]) => `${x * CELL_SIZE},${y * CELL_SIZE}`).join("L")}`;
}

/** The rectangle around the boxes and routes, with a margin. `scale` is the size of a cell. */
export function computeBounds(nodes: GraphNode[], edges: GraphEdge[], scale: number) {
  const corners = nodes.flatMap(({ origin: [x, y], extent: [left, top, right, bottom] }): Point[] => [
    [x + left, y + top],
    [x + right, y + bottom],
  ]);
  const points = [...corners, ...edges.flatMap((edge) => edge.route)];
  const [xs, ys] = [points.map(([x]) => x * scale), points.map(([, y]) => y * scale)];
  const margin = 2 * scale;
  const [x, y] = [Math.min(...xs) - margin, Math.min(...ys) - margin];
  return { x, y, width: Math.max(...xs) + margin - x, height: Math.max(...ys) + margin - y };
}

export const BoxShape = memo(function BoxShape({ data: { node } }: NodeProps<BoxNode>) {
  const errors = useStore(({ diagnostics, runError }) =>
    [...diagnostics, runError].flatMap((item) => (item?.node === node.name ? [item.message] : [])).join("\n"),
  );
  const updateInternals = useUpdateNodeInternals();
  const portKey = JSON.stringify([node.inputs, node.outputs, node.is_mirrored]);
  const measuredPortKey = useRef(portKey);
  useEffect(() => {
    if (measuredPortKey.current !== portKey) updateInternals(node.name);
    measuredPortKey.current = portKey;
  }, [portKey, node.name, updateInternals]);
  const rowCount = Math.max(node.inputs.length, node.outputs.length, 1) - 1;
  const flags = { "has-error": errors, bypassed: node.is_bypassed, unused: node.is_unused };
  const classes = Object.entries(flags).flatMap(([name, isSet]) => (isSet ? [name] : []));
  return (
    <div
      className={["box", node.kind, `role-${node.role}`, ...classes].join(" ")}
      title={errors || undefined}
    >
      <div className="box-header">
        <strong>{node.name}</strong>
        {node.label && <span>{node.label}</span>}
      </div>
      <div className="box-summary" style={{ marginTop: 2 * CELL_SIZE * rowCount }}>
        {node.summary.map((line) => (
          <div key={line}>{line}</div>
        ))}
      </div>
      {errors && <span className="box-badge">!</span>}
      {(["target", "source"] as const).map((type) => {
        const side = (type === "source") === node.is_mirrored ? Position.Left : Position.Right;
        return (type === "source" ? node.outputs : node.inputs).map((port) => (
          <Handle
            key={type + port.name}
            id={port.name}
            type={type}
            position={side}
            title={`${port.name}: ${port.help}`}
            style={{ top: (port.offset - node.extent[1]) * CELL_SIZE }}
          >
            {port.offset > 0 && <span>{port.name}</span>}
          </Handle>
        ));
      })}
    </div>
  );
});

/** The midpoint of the longest segment. */
function locateLabel(route: Point[]): Point {
  const segments = route.slice(1).map(([x, y], i) => {
    const [startX, startY] = route[i] ?? [x, y];
    return {
      length: Math.abs(x - startX) + Math.abs(y - startY) / 2,
      x: (x + startX) / 2,
      y: (y + startY) / 2,
    };
  });
  const { x = 0, y = 0 } = segments.sort((a, b) => b.length - a.length)[0] ?? {};
  return [x * CELL_SIZE, y * CELL_SIZE];
}

export const EdgeShape = memo(function EdgeShape(props: EdgeProps<SignalEdge>) {
  if (!props.data) return null;
  const { edge, isBranch, isDetached } = props.data;
  const [path, x, y] = isDetached
    ? getSmoothStepPath(props)
    : [formatRoute(edge.route), ...locateLabel(edge.route)];
  const [startX = 0, startY = 0] = edge.route[0] ?? [];
  const [channels, rate] = isBranch ? [] : edge.label.split("\n");
  const direction = props.targetPosition === Position.Left ? -1 : 1;
  return (
    <>
      <BaseEdge path={path} interactionWidth={18} />
      <path className="edge-mark" d={`M${props.targetX},${props.targetY}l${8 * direction},-4.5v9z`} />
      {isBranch && !isDetached && (
        <circle className="edge-mark" cx={startX * CELL_SIZE} cy={startY * CELL_SIZE} r={3.5} />
      )}
      <text className="edge-label" x={x - 2} y={y - (edge.delay ? 16 : 8)}>
        {channels}
      </text>
      <text className="edge-label" x={x - 2} y={y + (edge.delay ? 24 : 16)}>
        {rate}
      </text>
      {edge.delay > 0 && (
        <g className="edge-delay" transform={`translate(${x} ${y})`}>
          <rect x={-15} y={-12} width={30} height={24} rx={3} />
          <text y={5}>
            z
            <tspan dy={-5} fontSize={9}>
              −{edge.delay}
            </tspan>
          </text>
        </g>
      )}
    </>
  );
});
