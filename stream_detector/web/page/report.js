// Unpacks the page's data, and lets the reader choose an entity, its attributes and a stretch of time.

const CHARTS_AT_ONCE = 5;
const LISTED_AT_ONCE = 300;

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function readEntities({ entities: tallies, attributes, charts }) {
  const entities = tallies.map(([name, records, outliers, boundary]) => {
    return { name, records, outliers, boundary, series: [] };
  });
  let [at, row, time] = [0, 0, 0];
  for (const [number, drawn, length, outliers, boundary] of charts.series) {
    const points = [];
    for (const end = at + drawn; at < end; at++) {
      row += charts.row[at];
      time += charts.time[at];
      const [value, low, high, mark] = [charts.value[at], charts.low[at], charts.high[at], charts.mark[at]];
      points.push({ row, time: charts.time[at] === null ? null : time, value, low, high, mark });
    }
    const rank = number % attributes.length;
    const [name, unit, circular] = attributes[rank];
    const series = { name, unit, circular, isScore: rank === 0, points, length, outliers, boundary };
    entities[Math.floor(number / attributes.length)].series.push(series);
  }
  return entities;
}

class Explorer {
  constructor(data) {
    Object.assign(this, { entities: readEntities(data), reasons: data.charts.reasons, style: data.style });
    byId("find-entity").oninput = () => this.list();
    byId("find-attribute").oninput = () => this.draw();
    byId("unzoom").onclick = () => this.zoom(null);
    byId("more-charts").onclick = () => this.draw((this.room += CHARTS_AT_ONCE));
    for (const link of document.querySelectorAll("a[data-entity]")) {
      link.onclick = () => this.choose(this.entities[link.dataset.entity], link.dataset.rows?.split(" ").map(Number));
    }
  }

  /** Show an entity, and if `rows` are given, only the stretch around them. */
  choose(entity, rows) {
    const points = entity.series.flatMap((series) => series.points).sort((a, b) => a.row - b.row);
    this.timed =
      points.every((point) => point.time !== null) &&
      (entity.records === 1 || points.some((point) => point.time !== points[0].time));
    const place = (point) => (this.timed ? point.time : point.row);
    const places = Float64Array.from(new Set(points.map(place))).sort();
    const margin = (places.at(-1) - places[0]) / 100 || (this.timed ? 3_600_000 : 1);
    Object.assign(this, { entity, rows, room: CHARTS_AT_ONCE, whole: [places[0] - margin, places.at(-1) + margin] });
    byId("find-attribute").value = "";
    this.list();
    if (!rows || !points.length) return this.zoom(null);
    const ends = rows.map((row) => places.indexOf(place(points.find((point) => point.row >= row) ?? points.at(-1))));
    const [first, last] = ends.sort((a, b) => a - b);
    const around = Math.max(last - first, 48);
    return this.zoom([places[first - around] ?? this.whole[0], places[last + around] ?? this.whole[1]]);
  }

  zoom(view) {
    this.view = view;
    Object.assign(byId("unzoom"), { disabled: !view, textContent: view ? "Zoom out" : "Drag to zoom" });
    return this.draw();
  }

  list() {
    const found = matching(this.entities, byId("find-entity"));
    const buttons = found.slice(0, LISTED_AT_ONCE).map((entity) => {
      const properties = {
        onclick: () => this.choose(entity),
        ariaCurrent: entity === this.entity,
        title: entity.name,
      };
      const badge = make("span", { className: "badge outlier", hidden: !entity.outliers }, count(entity.outliers));
      return make("button", properties, make("bdi", {}, entity.name || "(unnamed)"), badge);
    });
    const rest = found.length - buttons.length;
    const note = rest ? `${count(rest)} more: search by name.` : found.length ? "" : "No such name.";
    const focused = byId("entities").contains(document.activeElement);
    byId("entities").replaceChildren(...buttons, make("p", { className: "note" }, note));
    if (focused) buttons[found.indexOf(this.entity)]?.focus();
  }

  async draw() {
    const { entity, rows } = this;
    const involved = (series) =>
      !!rows && series.points.some((p) => p.mark === OUTLIER && p.row >= rows[0] && p.row <= rows[1]);
    const varies = ({ points }) => points.some((point) => point.value !== points[0].value);
    const merits = [(series) => series.isScore, involved, (series) => series.outliers, varies];
    const found = matching(entity.series, byId("find-attribute"));
    found.sort((a, b) => merits.reduce((order, merit) => order || merit(b) - merit(a), 0));
    const shown = found.slice(0, this.room);
    const figures = shown.map((series) => make("figure", {}, caption(series), make("div", { className: "plot" })));
    byId("entity-name").textContent = entity.name || (this.entities.length > 1 ? "(unnamed)" : "All records");
    byId("entity-counts").textContent = listed([
      many(entity.records, this.style.record_noun),
      ...flagged(entity),
    ]);
    byId("find-attribute").hidden = entity.series.length <= CHARTS_AT_ONCE;
    byId("more-charts").hidden = shown.length === found.length;
    byId("more-charts").textContent = `Show more (${count(found.length - shown.length)} left)`;
    byId("tip").hidden = true;
    byId("charts")
      .querySelectorAll(".plot")
      .forEach((element) => Plotly.purge(element));
    byId("charts").replaceChildren(
      ...(figures.length ? figures : [make("p", { className: "empty" }, "No values to draw.")]),
    );
    await Promise.all(shown.map((series, index) => this.drawOne(figures[index].lastChild, series)));
  }

  drawOne(element, series) {
    const describe = ({ row, time, value, low, high, mark }) => [
      `${value} ${series.unit}${mark ? ` · ${LABELS[mark]}` : ""}`,
      mark ? this.reasons[row] : low !== null && `usually ${low} to ${high}`,
      `row ${count(row)}${time === null ? "" : ` · ${spoken(time)}`}`,
    ];
    const { style, timed } = this;
    return drawSeries(element, series, {
      style,
      timed,
      view: this.view ?? this.whole,
      describe,
      onZoom: (view) => this.zoom(view),
    });
  }
}

const matching = (items, input) =>
  items.filter(({ name }) => name.toLowerCase().includes(input.value.trim().toLowerCase()));
const flagged = ({ outliers, boundary }) => [
  outliers && many(outliers, "outlier"),
  boundary && `${count(boundary)} boundary`,
];
const listed = (notes) => notes.filter(Boolean).join(" · ");

function caption(series) {
  const marks = series.points.filter((point) => point.mark).length;
  const notes = [
    series.unit,
    ...flagged(series),
    marks < series.outliers + series.boundary && `${count(marks)} marked`,
    series.points.length < series.length && `${count(series.points.length)} of ${count(series.length)} values drawn`,
  ];
  const note = make("span", { className: "note" }, listed(notes));
  return make("figcaption", {}, make("bdi", {}, series.name), note);
}

const [library, packed] = await Promise.all(["library", "data"].map(unpack));
document.head.append(make("script", { textContent: library }));
const data = JSON.parse(packed);
const explorer = new Explorer(data);
const drawOverviews = () =>
  Promise.all([
    byId("timeline") && drawTimeline(byId("timeline"), data.timeline),
    data.grid && drawGrid(byId("grid"), data.grid),
  ]);
await Promise.all([explorer.choose(explorer.entities[0]), drawOverviews()]);
matchMedia("(prefers-color-scheme: dark)").onchange = () => Promise.all([explorer.draw(), drawOverviews()]);
document.body.dataset.ready = "";
