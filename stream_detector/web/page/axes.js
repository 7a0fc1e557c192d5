// Scales and ticks, and the frame that every chart is drawn in.

const TIME_STEPS = [
  ...[1, 5, 20, 100, 250, 500, 2 * SECOND, 2 * MINUTE],
  ...[1, 5, 15, 30].flatMap((step) => [step * SECOND, step * MINUTE]),
  ...[1, 3, 6, 12].map((step) => step * HOUR),
  ...[1, 2, 4, 7, 14].map((step) => step * DAY),
].sort((a, b) => a - b);

function multiples([low, high], step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.min(Math.floor(high / step) - first + 1, 50) }, (_, index) => (first + index) * step);
}

function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * decade >= least) * decade;
}

/** Each of these gives ticks as [position, text]. */
function numberTicks(range, most, leastStep = 0) {
  const step = Math.max(roundStep((range[1] - range[0]) / most), leastStep);
  const spell = (value) => (step >= 1e4 && Math.abs(value) < 1e15 && Math.abs(value) < 100 * step ? compact : figure)(value);
  return multiples(range, step).map((value) => [value, spell(value)]);
}

const rowTicks = (range, most) => numberTicks(range, most, 1).map(([row], at) => [row, `${at ? "" : "row "}${count(row)}`]);

function timeTicks(range, most) {
  const least = (range[1] - range[0]) / most;
  const date = (time, options) => new Date(time).toLocaleDateString("en", { timeZone: "UTC", month: "short", ...options });
  const step = TIME_STEPS.find((each) => each >= least);
  if (step) {
    const clock = (time) => spoken(time).slice(11);
    return multiples(range, step).map((time) => [time, time % DAY ? clock(time) : date(time, { day: "numeric" })]);
  }
  const month = (time) => new Date(time).getUTCFullYear() * 12 + new Date(time).getUTCMonth();
  const months = [1, 2, 3, 6].find((each) => each * 31 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
  const starts = multiples([month(range[0]) + 1, month(range[1])], months).map((each) => Date.UTC(2000, each - 24_000));
  return starts.map((time) => [time, date(time, { year: "numeric" })]);
}

/** For values drawn by their asinh, which is logarithmic but has room for zero. */
function decadeTicks(range) {
  const top = Math.log10(Math.sinh(Math.max(-range[0], range[1])));
  const decades = [1, 2, 3, 4].map((step) => 10 ** (top < 2 ? step - 1 : step * Math.ceil(top / 4)));
  const ticks = [0, ...decades, ...decades.map((value) => -value)].map((value) => [Math.asinh(value), compact(value)]);
  return ticks.filter(([at]) => at >= range[0] && at <= range[1]);
}

/** An SVG element with axes. What is appended to `plot` is clipped to them. */
function frame(width, height, { across, up, acrossTicks, upTicks, label }) {
  const longest = Math.max(5, ...upTicks.map(([, text]) => text.length));
  const [left, right, top, bottom] = [10 + 6.5 * longest, width - 6, 6, height - 20];
  const scale = ([low, high], start, end) => (value) => {
    const pixel = start + ((value - low) / (high - low)) * (end - start);
    return Math.round(Math.min(Math.max(pixel, -1e5), 1e5) * 10) / 10;
  };
  const [x, y] = [scale(across, left, right), scale(up, bottom, top)];
  const box = { x: left, y: 0, width: Math.max(right - left, 1), height: bottom };
  const plot = shape("svg", { ...box, viewBox: Object.values(box).join(" ") });
  const svg = shape(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "application", "aria-label": label, tabindex: 0 },
    upTicks.flatMap(([at, text]) => [
      shape("path", { class: "rule", d: `M${left} ${y(at)}H${right}` }),
      shape("text", { x: left - 6, y: y(at) + 4, "text-anchor": "end" }, text),
    ]),
    acrossTicks.flatMap(([at, text]) => [
      shape("path", { class: "rule", d: `M${x(at)} ${bottom}v4` }),
      shape("text", { x: Math.min(x(at), width - 3.2 * text.length), y: height - 4, "text-anchor": "middle" }, text),
    ]),
    plot,
  );
  const pixelOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const placeAt = (pixel) => across[0] + ((pixel - left) / (right - left)) * (across[1] - across[0]);
  return { svg, plot, x, y, bottom, pixelOf, placeAt };
}

/**
 * Let the reader choose one of a chart's items by pointer, touch or keyboard, and give the line that describes it.
 * An item has `x`, `y` and perhaps `marked`. `columns` makes the up and down keys step by whole rows.
 */
function readable({ svg, plot, pixelOf }, items, describe, { start = -1, columns = 0, onChoose } = {}) {
  const [readout, cursor] = [make("p", { className: "readout", ariaLive: "polite" }), shape("circle", { class: "cursor" })];
  let chosen = -1;
  function choose(index) {
    if (!items[index]) return;
    const { x, y } = items[(chosen = index)];
    for (const [name, value] of Object.entries({ cx: x, cy: y, r: 6 })) cursor.setAttribute(name, value);
    readout.textContent = describe(index);
    onChoose?.(index);
  }
  svg.onpointerdown = svg.onpointermove = (event) => {
    const { x, y } = pixelOf(event);
    const reach = event.pointerType === "mouse" ? 4 : 14; // A mark is easier to hit than what lies around it.
    const distance = (item) => Math.hypot(item.x - x, (item.y - y) * (columns ? 1 : 0.3)) - (item.marked ? reach : 0);
    choose(items.reduce((best, item, index) => (distance(item) < distance(items[best]) ? index : best), 0));
  };
  svg.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: columns, ArrowDown: -columns }[event.key];
    let next = { Home: 0, End: items.length - 1 }[event.key] ?? (step ? Math.max(chosen + step, 0) : null);
    if (next === null || event.altKey) return;
    while (step && event.shiftKey && items[next] && !items[next].marked) next += step;
    event.preventDefault();
    choose(next);
  };
  plot.append(cursor);
  choose(start);
  return readout;
}
