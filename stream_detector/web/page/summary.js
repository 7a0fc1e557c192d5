// What only a finished run has: counts of its labels, when records were flagged, and the picture of the grid.

const LABELS = ["warming", "normal", "boundary", "outlier"];
const CLUSTER_COLOURS = 5;

function showSummary({ labels, rejected, timeline, blame, grid, style, cuts }) {
  const total = labels.reduce((sum, each) => sum + each);
  const share = (number) => `${Number(((100 * number) / total).toPrecision(3))}% of records`;
  const card = (kind, name, number, words) =>
    make("div", {}, make("dt", { className: `dot faint ${kind}` }, name), make("dd", {}, count(number)), make("dd", { className: "note" }, words));
  byId("summary").hidden = false;
  fill(
    byId("cards"),
    [3, 2, 1].map((label) => card(LABELS[label], capital(LABELS[label]), labels[label], share(labels[label]))),
    card("warming", "Warming", labels[0], "not judged"),
    rejected > 0 && card("bad", "Rejected", rejected, "unreadable lines, left out"),
  );
  byId("blame").hidden = !blame.length;
  const bar = ([name, outliers]) =>
    make("li", {}, isolated(name), make("i", { style: `width: ${(100 * outliers) / blame[0][1]}%` }), make("span", {}, count(outliers)));
  const others = blame.length > 5 && note(`and ${count(blame.length - 5)} more`);
  fill(byId("blame"), make("figcaption", {}, "Outliers by attribute at fault"), make("ul", {}, blame.slice(0, 5).map(bar)), others);
  byId("timeline").hidden = !labels[2] && !labels[3];
  if (!byId("timeline").hidden) drawTimeline(byId("timeline"), timeline);
  byId("approximations").hidden = byId("memberships").hidden = !grid;
  if (grid) drawGrid(byId("grid"), grid, style, cuts);
}

function drawTimeline(element, { timed, start, step, outliers, boundary }) {
  const [width, edge] = [element.clientWidth, (bar) => start + bar * step];
  const across = [start, edge(outliers.length)];
  const up = [0, Math.max(...outliers.map((number, bar) => number + boundary[bar]))];
  const acrossTicks = (timed ? timeTicks : rowTicks)(across, Math.max(width / 90, 5));
  const chart = frame(width, 130, { across, up, acrossTicks, upTicks: numberTicks(up, 4, 1), label: "When records were flagged" });
  const { x, y } = chart;
  const bars = (kind, low, high) => {
    const outline = (_, bar) => `M${x(edge(bar + 0.1))} ${y(low(bar))}V${y(high(bar))}H${x(edge(bar + 0.9))}V${y(low(bar))}z`;
    return shape("path", { class: kind, d: outliers.map(outline).join("") });
  };
  const top = (bar) => outliers[bar] + boundary[bar];
  chart.plot.append(bars("boundary", (bar) => outliers[bar], top), bars("outlier", () => 0, (bar) => outliers[bar]));
  const items = outliers.map((number, bar) => ({ x: x(edge(bar + 0.5)), y: y(top(bar)), marked: number > 0 }));
  const when = (bar) => (timed ? `From ${toSecond(edge(bar))}` : `Rows ${count(edge(bar))} to ${count(edge(bar + 1) - 1)}`);
  const readout = readable(chart, items, (bar) => `${when(bar)}: ${many(outliers[bar], "outlier")}, ${count(boundary[bar])} boundary`);
  element.replaceChildren(make("figcaption", {}, "When records were flagged"), chart.svg, readout);
}

function drawGrid(element, { axes, subset, label, cluster, lower, upper }, style, [alpha, beta]) {
  const clusters = [...new Set(cluster.filter((id) => id >= 0))].sort((a, b) => a - b);
  const colour = (cell) => [, `c${Math.max(clusters.indexOf(cluster[cell]), 0) % CLUSTER_COLOURS}`, "upper"][label[cell]] ?? "outside";
  const [first, second = { cells: [0.5], records: first.records.map((_, index) => 0.1 + ((index * 0.618) % 0.8)), ticks: [] }] = axes;
  const half = ({ cells }) => (cells[1] - cells[0]) / 2 || 0.5;
  const range = (axis) => [axis.cells[0] - half(axis), axis.cells.at(-1) + half(axis)];
  const ticks = (axis) => axis.ticks?.map(([at, value]) => [at, compact(value)]) ?? numberTicks(range(axis), 6);
  const width = element.clientWidth;
  const options = { across: range(first), up: range(second), acrossTicks: ticks(first), upTicks: ticks(second), label: "A slice through the grid" };
  const chart = frame(width, axes[1] ? Math.round(width * 0.7) : 130, options);
  const cells = second.cells.flatMap((up) => first.cells.map((across) => [across, up]));
  const square = ([across, up]) => {
    const [left, right] = [-1, 1].map((side) => chart.x(across + side * half(first)));
    const [bottom, top] = [-1, 1].map((side) => chart.y(up + side * half(second)));
    return `M${left + 0.5} ${bottom - 0.5}V${top + 0.5}H${right - 0.5}V${bottom - 0.5}z`;
  };
  const dots = first.records.map((across, index) => `M${chart.x(across)} ${chart.y(second.records[index])}h0`);
  chart.plot.append(
    ...[...Map.groupBy(cells, (_, cell) => colour(cell))].map(([name, some]) => shape("path", { style: `fill: var(--${name})`, d: some.map(square).join("") })),
    shape("path", { class: "points", style: "stroke: var(--ink); stroke-width: 2.5; opacity: .5", d: dots.join("") }),
  );
  const describe = (cell) =>
    listed(LABELS[label[cell]], cluster[cell] >= 0 && `cluster ${cluster[cell]}`, `lower membership ${lower[cell]}, upper ${upper[cell]}`);
  const items = cells.map(([across, up]) => ({ x: chart.x(across), y: chart.y(up) }));
  const named = ({ name, measure }, way) => make("div", {}, `${way}: `, isolated(name), note(measure));
  const caption = make("figcaption", {}, named(first, "Across"), axes[1] && named(second, "Up"));
  element.replaceChildren(caption, chart.svg, readable(chart, items, describe, { columns: first.cells.length }));

  const entry = (swatch, name, words) => [make("dt", { className: "dot", style: `--swatch: var(--${swatch})` }, name), make("dd", {}, words)];
  const crossed = clusters.length ? `The slice crosses ${many(clusters.length, "cluster")}${clusters[1] ? ", a colour each" : ""}.` : "None of it lies in this slice.";
  const key = make(
    "dl",
    {},
    entry("c0", "Lower approximation", `Surely normal: lower membership above ${beta}. ${crossed}`),
    entry("upper", "Upper approximation", `Possibly normal: upper membership above ${alpha}. It adds the boundary around the lower one.`),
    entry("rule", "Outside both", style.outside_note),
    entry("ink", "Records", style.sample_note),
  );
  const method = `. Each square shows the detector's verdict on the nearest records, moved to its centre. ${style.slice_note}`;
  fill(byId("grid-key"), key, make("p", { className: "note" }, "A slice through the subset of ", isolated(subset.join(", ")), method));
}
