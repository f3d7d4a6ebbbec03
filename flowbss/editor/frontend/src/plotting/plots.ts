/** The plots of `flowbss/plots.py`. */

import type { Curves, MaybeComplex, Plot, Vector } from "../types";
import {
  computePeak,
  computeRange,
  drawAxes,
  drawLegend,
  drawLine,
  drawText,
  formatNumber,
  GRID_COLOR,
  getSeriesColor,
  mapAxes,
  type Surface,
  selectCell,
  TEXT_COLOR,
  type Values,
} from "./axes";
import { drawConstellations } from "./scopes";

const MAX_GRID_SIZE = 8;

export function getRealPart<T extends unknown[]>(value: MaybeComplex<T>): T {
  return Array.isArray(value) ? value : value.real;
}

export function transposeRows(rows: Vector[] | Vector): Vector[] {
  const matrix = rows.map((row) => (Array.isArray(row) ? row : [row]));
  return (matrix[0] ?? []).map((_, column) => matrix.map((row) => row[column] ?? null));
}

function splitComplex(value: MaybeComplex<Vector>): [Vector, Vector] {
  return Array.isArray(value) ? [value, value.map(() => 0)] : [value.real, value.imaginary];
}

export function drawPlot(surface: Surface, plot: Plot): void {
  switch (plot.type) {
    case "Curves":
      drawCurves(surface, [{ plot, name: "" }]);
      break;
    case "Bars": {
      const [lower, upper] = computeRange([plot.values, [0]], 0.03);
      const axes = drawAxes(surface, [-0.6, plot.values.length - 0.4], [lower, upper], {
        xLabel: plot.x_label,
        yLabel: plot.y_label,
      });
      for (const [i, value] of plot.values.entries()) {
        surface.context.fillStyle = i < (plot.marked ?? Infinity) ? getSeriesColor(0) : TEXT_COLOR;
        surface.context.fillRect(
          axes.toX(i - 0.35),
          axes.toY(0),
          axes.toX(0.7) - axes.toX(0),
          axes.toY(value ?? 0) - axes.toY(0),
        );
      }
      break;
    }
    case "Responses":
      drawResponses(surface, plot.taps, plot.symbol);
      break;
    case "PolesAndZeros":
      drawPolesAndZeros(surface, splitComplex(plot.poles), splitComplex(plot.zeros));
      break;
    case "Constellations": {
      const imaginary = Array.isArray(plot.samples) ? [] : transposeRows(plot.samples.imaginary);
      const rows = transposeRows(getRealPart(plot.samples)).flatMap((real, i) => [
        real,
        imaginary[i] ?? real.map(() => 0),
      ]);
      drawConstellations(surface, rows, splitComplex(plot.points));
      break;
    }
    case "Components": {
      const traces = transposeRows(getRealPart(plot.traces));
      for (const [i, trace] of traces.entries())
        drawTrace(selectCell(surface, i, 0, traces.length, 1), trace, getSeriesColor(i));
    }
  }
}

export function drawTrace(surface: Surface, trace: Values, color: string): void {
  drawLine(
    mapAxes(surface, [0, trace.length - 1], computeRange([trace], 0.1)),
    (index) => index,
    trace,
    color,
    1,
  );
}

export type NamedCurves = { plot: Curves; name: string; isBaseline?: boolean };

/** `xLimit` keeps the axis still while the curves grow. */
export function drawCurves(surface: Surface, curves: NamedCurves[], xLimit?: number | null): void {
  const lines = curves.flatMap(({ plot, name, isBaseline }) =>
    transposeRows(plot.y).map((y, i) => ({
      x: plot.x,
      y,
      isBaseline,
      label: `${name} ${plot.labels[i] ?? ""}`.trim(),
    })),
  );
  const xRange = computeRange([...lines.map((line) => line.x), xLimit ? [0, xLimit] : []]);
  const { x_label, y_label } = curves[0]?.plot ?? {};
  const axes = drawAxes(
    surface,
    xRange,
    computeRange(
      lines.map((line) => line.y),
      0.05,
    ),
    { xLabel: x_label, yLabel: y_label },
  );
  const current = lines.filter((line) => !line.isBaseline);
  const legend = new Map<string, string>();
  for (const line of lines) {
    const color = line.isBaseline ? `${TEXT_COLOR}b0` : getSeriesColor(current.indexOf(line));
    drawLine(axes, (index) => line.x[index] ?? NaN, line.y, color);
    legend.set(line.isBaseline ? "baseline" : line.label, color);
  }
  legend.delete("");
  drawLegend(surface, [...legend]);
}

/** Complex taps are drawn by magnitude. */
function drawResponses(surface: Surface, taps: MaybeComplex<Vector[][]>, symbol: string): void {
  const real = getRealPart(taps);
  const [rowCount, columnCount] = [real[0]?.length ?? 0, real[0]?.[0]?.length ?? 0].map((count) =>
    Math.min(count, MAX_GRID_SIZE),
  ) as [number, number];
  const responses = Array.from({ length: rowCount * columnCount }, (_, index) =>
    real.map((matrix, lag) => {
      const [row, column] = [Math.floor(index / columnCount), index % columnCount];
      const value = matrix[row]?.[column] ?? 0;
      return Array.isArray(taps) ? value : Math.hypot(value, taps.imaginary[lag]?.[row]?.[column] ?? 0);
    }),
  );
  const peak = computePeak(responses);
  const { context } = surface;
  drawText(
    surface,
    `${symbol}: ±${formatNumber(Number(peak.toPrecision(2)))}, lags 0 to ${real.length - 1}`,
    surface.left + 6,
    surface.top + 7,
    "left",
  );
  const grid = {
    context,
    left: surface.left + 6,
    top: surface.top + 17,
    width: surface.width - 8,
    height: surface.height - 19,
  };
  for (const [index, response] of responses.entries()) {
    const cell = selectCell(
      grid,
      Math.floor(index / columnCount),
      index % columnCount,
      rowCount,
      columnCount,
    );
    const axes = mapAxes(
      { ...cell, width: cell.width - 4, height: cell.height - 4 },
      [-1, response.length],
      [-1.1 * peak, 1.1 * peak],
    );
    Object.assign(context, { strokeStyle: GRID_COLOR, lineWidth: 1, fillStyle: GRID_COLOR });
    context.strokeRect(axes.left, axes.top, axes.width, axes.height);
    context.fillRect(axes.left, axes.toY(0), axes.width, 1);
    context.fillStyle = getSeriesColor(0);
    const width = Math.min(Math.max((0.6 * axes.width) / response.length, 1), 6);
    for (const [lag, value] of response.entries())
      context.fillRect(axes.toX(lag) - width / 2, axes.toY(0), width, axes.toY(value) - axes.toY(0));
  }
}

function drawPolesAndZeros(surface: Surface, poles: [Vector, Vector], zeros: [Vector, Vector]): void {
  const limit = 1.15 * computePeak([...poles, ...zeros, [0, 1]]);
  const axes = drawAxes(surface, [-limit, limit], [-limit, limit], { isSquare: true });
  Object.assign(surface.context, { strokeStyle: TEXT_COLOR, lineWidth: 1 });
  surface.context.beginPath();
  surface.context.arc(axes.toX(0), axes.toY(0), Math.abs(axes.toX(1) - axes.toX(0)), 0, 2 * Math.PI);
  surface.context.stroke();
  for (const [index, [real, imaginary]] of [poles, zeros].entries()) {
    for (const [i, x] of real.entries())
      drawText(
        surface,
        index ? "○" : "✕",
        axes.toX(x ?? NaN),
        axes.toY(imaginary[i] ?? NaN),
        "center",
        getSeriesColor(index),
      );
  }
}
