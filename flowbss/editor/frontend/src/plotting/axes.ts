/** Axes, lines and points on a canvas, in CSS pixels. */

export type Range = [lower: number, upper: number];
export type Values = ArrayLike<number | null>;
export type Surface = {
  context: CanvasRenderingContext2D;
  left: number;
  top: number;
  width: number;
  height: number;
};
export type Axes = Surface & { toX: (x: number) => number; toY: (y: number) => number };

/** Legible on both the light and the dark background. */
const SERIES_COLORS = [
  "#2f81e0",
  "#e8821e",
  "#27a567",
  "#d6477e",
  "#9169e0",
  "#16a3b0",
  "#b59a12",
  "#8b7565",
];
export const TEXT_COLOR = "#7d8896";
export const GRID_COLOR = "#8892a030";

export function getSeriesColor(index: number): string {
  return SERIES_COLORS[index % SERIES_COLORS.length] ?? TEXT_COLOR;
}

export function computeRange(series: Values[], padding = 0): Range {
  let [lower, upper] = [Infinity, -Infinity];
  for (const values of series) {
    for (let i = 0; i < values.length; i++) {
      const value = values[i] ?? NaN;
      if (value < lower) lower = value;
      if (value > upper) upper = value;
    }
  }
  if (!Number.isFinite(upper - lower)) return [0, 1];
  const margin = lower === upper ? Math.abs(lower) / 2 || 1 : padding * (upper - lower);
  return [lower - margin, upper + margin];
}

export function computePeak(series: Values[]): number {
  return Math.max(...computeRange(series).map(Math.abs));
}

/** The next of a few values in each decade, so that an axis fits its data but rarely moves. */
export function roundUpStep(value: number, factors = [1, 1.5, 2, 3, 4, 6, 8]): number {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * (factors.find((factor) => factor * decade >= value) ?? 10);
}

function listTicks([lower, upper]: Range, maxCount: number): number[] {
  const step = roundUpStep((upper - lower) / Math.max(maxCount, 3), [1, 2, 5]);
  const first = Math.ceil(lower / step);
  return Array.from(
    { length: Math.min(Math.floor(upper / step) - first + 1, 50) },
    (_, i) => (first + i) * step,
  );
}

export function formatNumber(value: number): string {
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-3 || magnitude >= 1e9)) return value.toExponential(0);
  const [scale, suffix] = magnitude >= 1e6 ? [1e6, "M"] : magnitude >= 1e3 ? [1e3, "k"] : [1, ""];
  return `${Number((value / scale).toPrecision(5))}${suffix}`;
}

export function drawText(
  { context }: Surface,
  text: string,
  x: number,
  y: number,
  align: CanvasTextAlign,
  color = TEXT_COLOR,
): void {
  Object.assign(context, { fillStyle: color, textAlign: align, textBaseline: "middle" });
  context.fillText(text, x, y);
}

export function mapAxes(surface: Surface, x: Range, y: Range): Axes {
  return {
    ...surface,
    toX: (value) => surface.left + ((value - x[0]) / (x[1] - x[0])) * surface.width,
    toY: (value) => surface.top + ((y[1] - value) / (y[1] - y[0])) * surface.height,
  };
}

type AxesOptions = { xLabel?: string; yLabel?: string; hasYTicks?: boolean; isSquare?: boolean };

/** Draws the grid, ticks and labels, and returns the area inside them. */
export function drawAxes(
  surface: Surface,
  x: Range,
  y: Range,
  { xLabel = "", yLabel = "", hasYTicks = true, isSquare }: AxesOptions = {},
): Axes {
  const { context } = surface;
  const area = {
    context,
    left: surface.left + 40,
    top: surface.top + 17,
    width: surface.width - 52,
    height: surface.height - (xLabel ? 46 : 34),
  };
  if (isSquare) {
    const side = Math.min(area.width, area.height);
    Object.assign(area, {
      left: area.left + (area.width - side) / 2,
      top: area.top + (area.height - side) / 2,
      width: side,
      height: side,
    });
  }
  const axes = mapAxes(area, x, y);
  const bottom = area.top + area.height;
  for (const tick of listTicks(x, area.width / 48)) {
    context.fillStyle = GRID_COLOR;
    context.fillRect(Math.round(axes.toX(tick)), area.top, 1, area.height);
    drawText(surface, formatNumber(tick), axes.toX(tick), bottom + 9, "center");
  }
  for (const tick of hasYTicks ? listTicks(y, area.height / 22) : []) {
    context.fillStyle = GRID_COLOR;
    context.fillRect(area.left, Math.round(axes.toY(tick)), area.width, 1);
    drawText(surface, formatNumber(tick), area.left - 5, axes.toY(tick), "right");
  }
  drawText(surface, xLabel, area.left + area.width / 2, bottom + 22, "center");
  drawText(surface, yLabel, surface.left + 6, surface.top + 7, "left");
  return axes;
}

/** A dense line is drawn as its extent in each pixel column, which costs far less than stroking it. */
export function drawLine(
  axes: Axes,
  getX: (index: number) => number,
  values: Values,
  color: string,
  lineWidth = 1.3,
): void {
  const { context } = axes;
  const isDense = values.length > 2 * Math.abs(axes.toX(getX(values.length - 1)) - axes.toX(getX(0)));
  const toY = (value: number) => Math.min(Math.max(axes.toY(value), axes.top), axes.top + axes.height);
  Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth, lineJoin: "bevel" });
  context.beginPath();
  let [column, lower, upper] = [NaN, NaN, NaN];
  for (let i = 0; i < values.length; i++) {
    const [x, y] = [axes.toX(getX(i)), toY(values[i] ?? NaN)];
    if (!isDense) context.lineTo(x, y);
    else if (!Number.isNaN(y)) {
      [lower, upper] = [Math.min(lower, y), Math.max(upper, y)];
      if (Math.floor(x) !== column || i === values.length - 1) {
        context.fillRect(column, lower - 0.5, 1, upper - lower + 1);
        [column, lower, upper] = [Math.floor(x), y, y];
      }
    }
  }
  context.stroke();
}

export function drawPoints(axes: Axes, x: Values, y: Values, color: string, size = 2): void {
  axes.context.fillStyle = color;
  for (let i = 0; i < x.length; i++)
    axes.context.fillRect(axes.toX(x[i] ?? NaN) - size / 2, axes.toY(y[i] ?? NaN) - size / 2, size, size);
}

export function drawLegend(surface: Surface, entries: [label: string, color: string][]): void {
  let x = surface.left + surface.width - 10;
  for (const [label, color] of entries.slice(0, 8).reverse()) {
    const width = surface.context.measureText(label).width + 16;
    if (x - width < surface.left + 40) return;
    drawText(surface, label, x, surface.top + 7, "right", color);
    surface.context.fillRect(x - width + 6, surface.top + 6, 7, 2);
    x -= width + 2;
  }
}

export function selectCell(
  surface: Surface,
  row: number,
  column: number,
  rowCount: number,
  columnCount: number,
): Surface {
  const [width, height] = [surface.width / columnCount, surface.height / rowCount];
  return {
    context: surface.context,
    left: surface.left + column * width,
    top: surface.top + row * height,
    width,
    height,
  };
}
