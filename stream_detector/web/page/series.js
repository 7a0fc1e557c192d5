// One attribute's series, with its flagged records, against its usual range and its neighbours.

const LONGEST_STEP = 12; // Times the median one. A line breaks at a longer step.
const LARGEST = 1e150; // A range of greater values would overflow.
const CHART_HEIGHT = 160;

/** Cut points into runs, wherever one comes after a long wait. */
function runs(points, place) {
  const steps = points.slice(1).map((point, index) => place(point) - place(points[index]));
  const moves = Float64Array.from(steps.filter((step) => step > 0)).sort();
  const starts = [0, ...steps.flatMap((step, index) => (step > LONGEST_STEP * moves[moves.length >> 1] ? index + 1 : []))];
  return points.length ? starts.map((start, index) => points.slice(start, starts[index + 1])) : [];
}

/** Room for every value, and for all but the widest usual ranges, which would flatten the rest. */
function valueRange(points, up) {
  const sorted = (key) => Float64Array.from(points.flatMap((point) => point[key] ?? []), up).sort();
  const [values, lows, highs] = ["value", "low", "high"].map(sorted);
  const spare = Math.floor(lows.length / 100);
  const low = Math.min(values[0] ?? 0, lows[spare] ?? Infinity);
  const high = Math.max(values.at(-1) ?? 0, highs.at(-1 - spare) ?? -Infinity);
  const margin = (high - low) * 0.08 || Math.abs(high) * 0.01 || 1;
  return [low - margin, high + margin];
}

/** The usual range's outline. That of an angle runs clockwise, and so may wrap past north. */
function bandPath(stretches, circular, spot) {
  const parts = circular
    ? [({ low, high }) => [low, low > high ? 360 : high], ({ low, high }) => [0, low > high ? high : 0]]
    : [({ low, high }) => [low, high]];
  const outline = (run, ends) => [
    ...run.map((point) => spot(point, ends(point)[1])),
    ...run.map((point) => spot(point, ends(point)[0])).reverse(),
  ];
  return stretches.flatMap((run) => parts.map((ends) => `M${outline(run, ends).join("L")}z`)).join("");
}

/** A stroke from the lowest to the highest point of each column of pixels. It claims nothing of what lay between. */
function columnsPath(items) {
  const columns = Map.groupBy(items, ({ x }) => Math.round(x));
  const ends = (some) => some.reduce(([a, b], { y }) => [Math.min(a, y), Math.max(b, y)], [Infinity, -Infinity]);
  return [...columns].map(([x, some]) => `M${x} ${ends(some).join("V")}`).join("");
}

/** The stretches in which nothing was judged, as [first, last] pixels. */
function unjudged(items) {
  const stretches = [];
  items.forEach(({ x, point }, index) => {
    if (point.mark !== WARMING) return;
    if (items[index - 1]?.point.mark !== WARMING) stretches.push([x - 1]);
    stretches.at(-1)[1] = x + 1;
  });
  return stretches;
}

function describePoint({ row, time, value, low, high, near, mark, reason }, unit) {
  const verdict = { [WARMING]: "not judged", [BOUNDARY]: "boundary", [OUTLIER]: "outlier" }[mark];
  const usual = low !== null && `usually ${figure(low)} to ${figure(high)}`;
  const neighbours = near !== null && `neighbours suggest ${figure(near)}`;
  const where = [time !== null && spoken(time), `row ${count(row)}`];
  return listed(...(reason ? [verdict, reason] : [withUnit(value, unit), verdict, usual]), neighbours, ...where);
}

/** `stretch` is what to show, and `span` what to shade: in milliseconds if `timed`, and else in rows. */
function drawSeries(series, { style, width, timed, stretch, span, sampled, cursors, onZoom }) {
  const { points, circular, name, unit } = series;
  const logarithmic = style.logarithmic && !series.isScore;
  const place = (point) => (timed ? point.time : point.row);
  const up = (value) => (logarithmic ? Math.asinh(value) : Math.min(Math.max(value, -LARGEST), LARGEST));
  const sorted = points.toSorted((a, b) => place(a) - place(b));
  const [before, after] = [sorted.findLastIndex((p) => place(p) < stretch[0]), sorted.findIndex((p) => place(p) > stretch[1])];
  const drawn = sorted.slice(Math.max(before, 0), after + 1 || undefined);
  const shown = drawn.filter((point) => place(point) >= stretch[0] && place(point) <= stretch[1]);
  const compass = circular && shown.every(({ value }) => value >= 0 && value <= 360);
  const range = compass ? [-20, 380] : valueRange(shown, up);
  const chart = frame(width, CHART_HEIGHT, {
    across: stretch,
    up: range,
    acrossTicks: (timed ? timeTicks : rowTicks)(stretch, Math.max(width / 90, 3)),
    upTicks: compass ? [0, 90, 180, 270, 360].map((at) => [at, `${at}`]) : (logarithmic ? decadeTicks : numberTicks)(range, 5),
    label: `Chart of ${name}`,
  });
  const spot = (point, value) => `${chart.x(place(point))} ${chart.y(up(value))}`;
  const through = (stretches, key) => stretches.map((run) => `M${run.map((p) => spot(p, p[key])).join("L")}`).join("");
  const items = shown.map((point) => ({ x: chart.x(place(point)), y: chart.y(up(point.value)), marked: point.mark > 0, point }));
  const shade = (kind, [first, last]) => shape("rect", { class: kind, x: first, width: Math.max(last - first, 3), height: chart.bottom });
  const marks = (mark, outline) => [...new Set(items.filter((item) => item.point.mark === mark).map(outline))].join("");

  const thinned = sampled || points.length < series.length; // Lines would turn a one-row spike into a ramp.
  const lines = style.joins_points && !circular && !thinned ? runs(drawn, place).filter((run) => run.length > 1) : [];
  const joined = new Set(lines.flat());
  const loose = items.filter((item) => !joined.has(item.point));
  const dense = items.length > 1.5 * width;
  const ranged = drawn.filter((point) => point.low !== null);
  chart.plot.append(
    ...present([
      span && shade("span", span.map(chart.x)),
      unjudged(items).map((each) => shade("warming", each)),
      shape("path", { class: "band", d: bandPath(style.band_has_gaps || !ranged.length ? runs(ranged, place) : [ranged], circular, spot) }),
      !circular && shape("path", { class: "near", d: through(runs(drawn.filter((p) => p.near !== null), place), "near") }),
      shape("path", { class: dense ? "line dense" : "line", d: through(lines, "value") }),
      shape("path", {
        class: dense ? "points dense" : "points",
        d: dense && style.joins_points && !circular ? columnsPath(loose) : loose.map(({ x, y }) => `M${x} ${y}h0`).join(""),
      }),
      shape("path", { class: "boundary", d: marks(BOUNDARY, ({ x, y }) => `M${x} ${y}m0-4l4 4-4 4-4-4z`) }),
      shape("path", { class: "outlier", d: marks(OUTLIER, ({ x, y }) => `M${x} ${y}m-3.5 0a3.5 3.5 0 1 0 0-.01z`) }),
    ]),
  );
  const readout = readable(chart, items, (index) => describePoint(shown[index], unit), {
    start: shown.findIndex((point) => point.row === cursors.get(name)),
    onChoose: (index) => cursors.set(name, shown[index].row),
  });
  zoomByDragging(chart, onZoom);
  chart.svg.id = `chart-${name}`;
  return make("figure", {}, seriesCaption(series, shown), chart.svg, readout);
}

function seriesCaption(series, shown) {
  const marked = (points, mark) => points.filter((point) => point.mark === mark).length;
  const [outliers, drawn] = [marked(shown, OUTLIER), series.points.length];
  const notes = listed(
    series.unit,
    !shown.length && "no values in this stretch",
    outliers > 0 && `${many(outliers, "outlier")} marked`,
    marked(series.points, OUTLIER) < series.outliers && `${count(series.outliers)} in all`,
    drawn < series.length && `${count(drawn)} of ${count(series.length)} values kept`,
  );
  return make("figcaption", {}, isolated(series.name), note(notes));
}

/** Only with a mouse: a finger must be able to scroll the page. */
function zoomByDragging({ svg, plot, pixelOf, placeAt, bottom }, onZoom) {
  const brush = plot.appendChild(shape("rect", { class: "brush", height: bottom }));
  let start = null;
  const ends = (event) => [start, pixelOf(event).x].sort((a, b) => a - b);
  svg.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "mouse" || event.button) return;
    start = pixelOf(event).x;
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("pointermove", (event) => {
    if (start === null) return;
    brush.setAttribute("x", ends(event)[0]);
    brush.setAttribute("width", ends(event)[1] - ends(event)[0]);
  });
  svg.addEventListener("pointerup", (event) => {
    if (start !== null && ends(event)[1] - ends(event)[0] > 8) onZoom(ends(event).map(placeAt));
    start = null;
    brush.removeAttribute("width");
  });
  svg.ondblclick = () => onZoom(null);
}
