/** A scope's frame. Python has computed it, so this only draws. */

import type { ScopeFrame } from "../types";
import {
  computePeak,
  computeRange,
  drawAxes,
  drawLegend,
  drawLine,
  drawPoints,
  drawText,
  formatNumber,
  getSeriesColor,
  mapAxes,
  type Range,
  roundUpStep,
  type Surface,
  selectCell,
  type Values,
} from "./axes";

const DYNAMIC_RANGE_DB = 80;
const COLOR_STOPS = [
  [13, 8, 50],
  [87, 16, 110],
  [188, 55, 84],
  [249, 142, 9],
  [252, 255, 164],
];
const COLOR_BYTES = Array.from({ length: 256 }, (_, level) => {
  const position = (level / 256) * (COLOR_STOPS.length - 1);
  const [lower = [], upper = []] = COLOR_STOPS.slice(Math.floor(position));
  return [...lower.map((value, i) => value + ((upper[i] ?? 0) - value) * (position % 1)), 255];
}).flat();
const COLOR_MAP = new Uint32Array(new Uint8ClampedArray(COLOR_BYTES).buffer);

function splitRows({ shape: [rowCount, columnCount] }: ScopeFrame, data: Float32Array): Float32Array[] {
  return Array.from({ length: rowCount }, (_, i) => data.subarray(i * columnCount, (i + 1) * columnCount));
}

/** A waveform shows the last 1 / `zoom` of its frame, on the scale of `reference` if that is a waveform too. */
export function drawScope(
  surface: Surface,
  frame: ScopeFrame,
  data: Float32Array,
  zoom: number,
  reference?: [ScopeFrame, Float32Array],
): void {
  if (!data.length) return;
  const rows = splitRows(frame, data);
  if (frame.kind === "constellation") drawConstellations(surface, rows);
  else if (frame.kind === "spectrogram") drawSpectrogram(surface, frame, data);
  else if (frame.kind !== "waveform") drawDistributions(surface, frame, rows);
  else {
    const start = Math.floor(frame.shape[1] * (1 - 1 / zoom));
    const scaleRows = reference?.[0].kind === "waveform" ? splitRows(...reference) : rows;
    drawWaveforms(
      surface,
      { ...frame, x_start: frame.x_start + start * frame.x_step },
      rows.map((row) => row.subarray(start)),
      scaleRows,
    );
  }
}

function buildXAxis({ x_start, x_step }: ScopeFrame, rows: Float32Array[]) {
  const getX = (index: number) => x_start + index * x_step;
  return { getX, xRange: computeRange([[x_start, getX((rows[0]?.length ?? 1) - 1)]]) };
}

/** Spectra or histograms. Their limits are rounded, so that the axis rarely moves. */
function drawDistributions(surface: Surface, frame: ScopeFrame, rows: Float32Array[]): void {
  const { getX, xRange } = buildXAxis(frame, rows);
  const [lower, upper] = computeRange(rows);
  const yRange: Range =
    frame.kind === "spectrum"
      ? [10 * Math.floor(Math.max(lower, upper - DYNAMIC_RANGE_DB) / 10), 10 * Math.ceil(upper / 10 + 0.1)]
      : [0, roundUpStep(upper)];
  const axes = drawAxes(surface, xRange, yRange, { xLabel: frame.x_label, yLabel: frame.y_label });
  for (const [i, row] of rows.entries()) drawLine(axes, getX, row, getSeriesColor(i));
  if (rows.length > 1)
    drawLegend(
      surface,
      frame.labels.map((label, i) => [label, getSeriesColor(i)]),
    );
}

/** One lane for each channel, all on one scale. A channel with a large offset is centered on its range. */
function drawWaveforms(
  surface: Surface,
  frame: ScopeFrame,
  rows: Float32Array[],
  scaleRows: Float32Array[],
): void {
  const { getX, xRange } = buildXAxis(frame, rows);
  const ranges = scaleRows.map((row) => computeRange([row]));
  const span = Math.max(...ranges.map(([lower, upper]) => upper - lower));
  const centers = ranges.map(([lower, upper]) => (Math.max(-lower, upper) <= span ? 0 : (lower + upper) / 2));
  const limit = roundUpStep(
    computePeak(ranges.map((range, i) => range.map((value) => value - (centers[i] ?? 0)))),
  );
  const yLabel = `${frame.y_label} ±${formatNumber(limit)}`;
  const axes = drawAxes(surface, xRange, [0, 1], { xLabel: frame.x_label, yLabel, hasYTicks: false });
  for (const [i, row] of rows.entries()) {
    const [center, color] = [centers[i] ?? 0, getSeriesColor(i)];
    const lane = mapAxes(selectCell(axes, i, 0, rows.length, 1), xRange, [center - limit, center + limit]);
    drawLine(lane, getX, row, color, 1);
    // Of a name such as "EEG Fp1", the last word fits.
    const label = frame.labels[i]?.split(" ").at(-1)?.slice(0, 4) ?? "";
    if (i % Math.ceil(10 / lane.height) === 0)
      drawText(surface, label, axes.left - 5, lane.toY(center), "right", color);
  }
}

/** `rows` has the real and then the imaginary parts of each channel. */
export function drawConstellations(
  surface: Surface,
  rows: Values[],
  [real, imaginary]: [Values, Values] = [[], []],
): void {
  const limit = roundUpStep(computePeak([...rows, real, imaginary]));
  const axes = drawAxes(surface, [-limit, limit], [-limit, limit], { isSquare: true });
  for (let i = 0; i < rows.length; i += 2)
    drawPoints(axes, rows[i] ?? [], rows[i + 1] ?? [], `${getSeriesColor(i / 2)}a0`);
  drawPoints(axes, real, imaginary, getSeriesColor(3), 5);
}

/** A frame's rows follow its y axis, which is time. They are drawn from left to right. */
function drawSpectrogram(surface: Surface, frame: ScopeFrame, data: Float32Array): void {
  const [rowCount, columnCount] = frame.shape;
  const image = new ImageData(rowCount, columnCount);
  const floor = computeRange([data])[1] - DYNAMIC_RANGE_DB;
  const pixels = new Uint32Array(image.data.buffer);
  data.forEach((value, i) => {
    const color =
      COLOR_MAP[Math.min(Math.max(Math.floor((256 * (value - floor)) / DYNAMIC_RANGE_DB), 0), 255)];
    pixels[(columnCount - 1 - (i % columnCount)) * rowCount + Math.floor(i / columnCount)] = color ?? 0;
  });
  const bitmap = new OffscreenCanvas(rowCount, columnCount);
  bitmap.getContext("2d")?.putImageData(image, 0, 0);
  const time: Range = [frame.y_start, frame.y_start + rowCount * frame.y_step];
  const frequency: Range = [frame.x_start, frame.x_start + columnCount * frame.x_step];
  const { left, top, width, height } = drawAxes(surface, time, frequency, {
    xLabel: frame.y_label,
    yLabel: frame.x_label,
  });
  surface.context.drawImage(bitmap, left, top, width, height);
}
