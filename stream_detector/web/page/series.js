// One attribute's series, with its flagged records, against its usual range.

const LONGEST_STEP = 12; // Times the median one. A line breaks at a longer step.
const LARGEST = 1e150; // Plotly overflows on the way to drawing much greater values.
const [SPOTS_ACROSS, SPOTS_UP] = [600, 60]; // Of dots that fall on one spot, only one is drawn.

/** Cut points into runs, wherever one comes after a long wait. */
function runs(points, place) {
  const steps = points.slice(1).map((point, index) => place(point) - place(points[index]));
  const moves = Float64Array.from(steps.filter((step) => step > 0)).sort();
  const starts = [
    0,
    ...steps.flatMap((step, index) => (step > LONGEST_STEP * moves[moves.length >> 1] ? index + 1 : [])),
  ];
  return starts.map((start, index) => points.slice(start, starts[index + 1]));
}

/** The usual range as outlines of [point, value]. That of an angle runs clockwise, and so may wrap past north. */
function bandOutlines(stretches, circular) {
  const parts = circular
    ? [({ low, high }) => [low, low > high ? 360 : high], ({ low, high }) => [0, low > high ? high : 0]]
    : [({ low, high }) => [low, high]];
  return stretches.flatMap((run) =>
    parts.flatMap((ends) => [
      ...run.map((point) => [point, ends(point)[1]]),
      ...run.map((point) => [point, ends(point)[0]]).reverse(),
      [null, null],
    ]),
  );
}

/** Room for every value, and for all but the widest usual ranges, which would flatten the rest. */
function valueRange(points, up) {
  const sorted = (key) =>
    Float64Array.from(
      points.flatMap((point) => point[key] ?? []),
      up,
    ).sort();
  const [values, lows, highs] = ["value", "low", "high"].map(sorted);
  const spare = Math.floor(lows.length / 100);
  const low = Math.min(values[0] ?? 0, lows[spare] ?? Infinity);
  const high = Math.max(values.at(-1) ?? 0, highs.at(-1 - spare) ?? -Infinity);
  const margin = (high - low) * 0.08 || Math.abs(high) * 0.01 || 1;
  return [low - margin, high + margin];
}

/** For values drawn by their asinh, which is logarithmic but has room for zero. */
function decadeTicks(range) {
  const top = Math.log10(Math.sinh(Math.max(-range[0], range[1])));
  const decades = [1, 2, 3, 4].map((step) => 10 ** (top < 2 ? step - 1 : step * Math.ceil(top / 4)));
  const values = [0, ...decades, ...decades.map((value) => -value)];
  return { tickvals: values.map(Math.asinh), ticktext: values.map(compact) };
}

const milliseconds = (text) => Date.parse(`${text.includes(" ") ? text.replace(" ", "T") : `${text}T00:00`}Z`);

/** `view` is the stretch of the x axis to show: in milliseconds if `timed`, and else in rows. */
async function drawSeries(element, { points, circular, isScore }, { style, timed, view, describe, onZoom }) {
  const logarithmic = style.logarithmic && !isScore;
  const place = (point) => (timed ? point.time : point.row);
  const across = (point) => point && (timed ? (point.moment ??= moment(point.time)) : point.row);
  const up = (value) => value && (logarithmic ? Math.asinh(value) : Math.min(Math.max(value, -LARGEST), LARGEST));
  const sorted = points.toSorted((a, b) => place(a) - place(b));
  const [before, after] = [
    sorted.findLastIndex((p) => place(p) < view[0]),
    sorted.findIndex((p) => place(p) > view[1]),
  ];
  const shown = sorted.slice(Math.max(before, 0), after + 1 || undefined);
  const range = circular && shown.every(({ value }) => value >= 0 && value <= 360) ? [-20, 380] : valueRange(shown, up);

  const ranged = shown.filter((point) => point.low !== null);
  const outlines = bandOutlines(style.band_has_gaps ? runs(ranged, place) : [ranged], circular);
  const lines = !style.joins_points || circular ? [] : runs(shown, place).filter((run) => run.length > 1);
  const joined = new Set(lines.flat());
  const dense = shown.length > 2000;

  const spot = (value, [low, high], spots) => Math.round(((value - low) / (high - low)) * spots);
  const trace = (some, options) => ({
    x: some.map(across),
    y: some.map((p) => p && up(p.value)),
    points: some,
    ...options,
  });
  const dots = (chosen, name, marker) => {
    const key = (point) => `${spot(place(point), view, SPOTS_ACROSS)} ${spot(up(point.value), range, SPOTS_UP)}`;
    const apart = new Map(shown.filter(chosen).map((point) => [key(point), point]));
    return trace([...apart.values()], { name, mode: "markers", marker: { color: colour(name), ...marker } });
  };
  const traces = [
    {
      x: outlines.map(([point]) => across(point)),
      y: outlines.map(([, value]) => up(value)),
      ...{
        name: "band",
        mode: "lines",
        line: { width: 0 },
        fill: "toself",
        fillcolor: colour("band"),
        hoverinfo: "skip",
      },
    },
    trace(
      lines.flatMap((run) => [...run, null]),
      {
        mode: "lines",
        opacity: dense ? style.dense_line_opacity : 1,
        line: { width: dense ? 0.7 : 1.3, color: colour("line") },
      },
    ),
    dots((point) => !joined.has(point) && !point.mark, "line", { size: dense ? 2 : 4, opacity: 0.7 }),
    dots((point) => point.mark === BOUNDARY, "boundary", { size: dense ? 4.5 : 6, symbol: "diamond" }),
    dots((point) => point.mark === OUTLIER, "outlier", { size: dense ? 6 : 7 }),
  ];
  const x = {
    fixedrange: false,
    range: timed ? view.map(moment) : [...view],
    ...(timed ? TIME_AXIS : rowAxis(view[1] - view[0])),
  };
  const y = { range, ...(circular ? { tickvals: [0, 90, 180, 270, 360] } : logarithmic && decadeTicks(range)) };
  await plot(element, traces, { x, y }, (at) => describe(traces[at.curveNumber].points[at.pointIndex]));
  // Not at once: Plotly still has work to do on the chart that this replaces.
  element.on("plotly_doubleclick", () => setTimeout(onZoom, 0, null));
  element.on("plotly_relayout", (change) => {
    const ends = [0, 1].map((end) => change[`xaxis.range[${end}]`]);
    if (ends[0] !== undefined) onZoom(timed ? ends.map(milliseconds) : ends);
  });
}
