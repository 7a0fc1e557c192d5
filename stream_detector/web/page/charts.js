// What all charts share, the timeline and the grid.
// Plotly reads markup in the text that it is given, so it is given only numbers:
// names and reasons go into the page's own elements, as text.

const LABELS = ["warming", "normal", "boundary", "outlier"];
const [NORMAL, BOUNDARY, OUTLIER] = [1, 2, 3];
const rowAxis = (rows) => ({
  tickformat: ",d",
  tickprefix: "row ",
  showtickprefix: "first",
  ...(rows < 15 && { dtick: 1 }),
});
const TIME_AXIS = {
  type: "date",
  tickformatstops: [
    { dtickrange: [null, 999], value: "%H:%M:%S.%L" },
    { dtickrange: [1000, 59_999], value: "%H:%M:%S" },
    { dtickrange: [60_000, 86_399_999], value: "%b %-d, %H:%M" },
    { dtickrange: [86_400_000, 28 * 86_400_000], value: "%b %-d" },
    { dtickrange: [28 * 86_400_000, null], value: "%b %Y" },
  ],
};

const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const count = (number) => number.toLocaleString("en");
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 });
const many = (number, one, more = `${one}s`) => `${count(number)} ${number === 1 ? one : more}`;
// Plotly would take a number of milliseconds in the reader's own time zone.
const moment = (time) => new Date(time).toJSON()?.slice(0, -1).replace("T", " ") ?? null;
const spoken = (time) => moment(time)?.replace(/(:00)?\.000$/, "");

async function plot(element, traces, { x = {}, y = {}, ...layout }, describe) {
  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true, fixedrange: true, exponentformat: "SI" };
  await Plotly.newPlot(
    element,
    traces.map((trace) => ({ hoverinfo: "none", ...trace })),
    {
      margin: { l: 52, r: 10, t: 6, b: 24 },
      font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("faint") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      xaxis: { ...axis, showgrid: false, ticks: "outside", ticklen: 4, tickcolor: colour("rule"), ...x },
      yaxis: { ...axis, nticks: 6, ticklabelstandoff: 4, ...y },
      ...layout,
    },
    { displayModeBar: false, responsive: true, showTips: false, doubleClick: false, showAxisDragHandles: false },
  );
  element.on("plotly_hover", ({ event, points }) => showTip(event, describe(points[0])));
  element.on("plotly_unhover", () => (byId("tip").hidden = true));
}

function showTip({ clientX, clientY }, lines) {
  const tip = Object.assign(byId("tip"), { textContent: lines.filter(Boolean).join("\n"), hidden: false });
  tip.style.left = "0";
  tip.style.left = `${Math.max(Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24), 0)}px`;
  tip.style.top = `${clientY + tip.offsetHeight + 24 < innerHeight ? clientY + 16 : clientY - tip.offsetHeight - 12}px`;
}

function drawTimeline(element, { timed, start, step, outliers, boundary }) {
  const edge = (bar) => start + bar * step;
  const x = outliers.map((_, bar) => (timed ? moment(edge(bar + 0.5)) : edge(bar + 0.5)));
  const bars = (y, name) => ({ type: "bar", x, y, marker: { color: colour(name), line: { width: 0 } } });
  const describe = ({ pointIndex: bar }) => [
    timed ? `From ${spoken(edge(bar))}` : `Rows ${count(edge(bar))} to ${count(edge(bar + 1) - 1)}`,
    `${many(outliers[bar], "outlier")}, ${count(boundary[bar])} boundary`,
  ];
  const traces = [bars(outliers, "outlier"), { ...bars(boundary, "boundary"), opacity: 0.55 }];
  const layout = { barmode: "stack", bargap: 0.2, hovermode: "x", margin: { l: 30, r: 4, t: 8, b: 22 } };
  const whole = outliers.every((number, bar) => number + boundary[bar] < 5) ? { dtick: 1 } : {};
  return plot(element, traces, { ...layout, x: timed ? TIME_AXIS : rowAxis(step * x.length), y: whole }, describe);
}

function drawGrid(element, { axes, label, cluster, lower, upper }) {
  const clusters = [...new Set(cluster.filter((id) => id >= 0))].sort((a, b) => a - b);
  const palette = colour("clusters").split(" ");
  const shades = clusters.map((_, index) => palette[index % palette.length]);
  const fills = [colour("outside"), colour("upper"), ...shades];
  const shade = (cell) => (label[cell] === NORMAL ? 2 + clusters.indexOf(cluster[cell]) : +(label[cell] === BOUNDARY));
  const [x, y = { cells: [0.5], records: x.records.map((_, index) => 0.1 + ((index * 0.618) % 0.8)) }] = axes;
  const cell = (row, column) => row * x.cells.length + column;
  const axis = ({ cells, ticks }) => {
    const half = (cells[1] - cells[0]) / 2 || 0.5;
    const marks = ticks && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, value]) => compact(value)) };
    return { range: [cells[0] - half, cells.at(-1) + half], showgrid: false, nticks: 8, ...marks };
  };
  const traces = [
    {
      ...{ type: "heatmap", x: x.cells, y: y.cells, xgap: 1, ygap: 1, showscale: false },
      ...{
        zmin: 0,
        zmax: fills.length - 1,
        colorscale: fills.map((fill, index) => [index / (fills.length - 1), fill]),
      },
      z: y.cells.map((_, row) => x.cells.map((_, column) => shade(cell(row, column)))),
    },
    {
      x: x.records,
      y: y.records,
      mode: "markers",
      hoverinfo: "skip",
      marker: { size: 3, color: colour("ink"), opacity: 0.5 },
    },
  ];
  const describe = ({ pointIndex }) => {
    const at = cell(...pointIndex);
    return [
      LABELS[label[at]] + (cluster[at] < 0 ? "" : `, cluster ${cluster[at]}`),
      `lower ${lower[at]}, upper ${upper[at]}`,
    ];
  };
  const stripes = shades.map((fill, index) => `${fill} 0 ${(100 * (index + 1)) / shades.length}%`);
  document
    .querySelector(".key .lower")
    .style.setProperty("--swatch", `linear-gradient(90deg, ${stripes.join() || `${palette[0]} 0 100%`})`);
  byId("clusters").textContent = clusters.length
    ? `The slice crosses ${many(clusters.length, "cluster")}${clusters.length > 1 ? ", a colour each" : ""}.`
    : "None of it lies in this slice.";
  return plot(element, traces, { x: axis(x), y: { ...axis(y), visible: axes.length > 1 } }, describe);
}
