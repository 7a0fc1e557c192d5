// The chosen alert or entity: its facts, and its charts.

const CHARTS_AT_ONCE = 4;
const detail = { subject: null, room: CHARTS_AT_ONCE, cursors: new Map(), stretch: null, drawn: null };

function alertFacts(alert, style) {
  const worst = alert.values.filter(([, value]) => value !== null).slice(0, 8);
  const ended = alert.outcome && listed(alert.time !== null && toSecond(alert.time), alert.outcome);
  const facts = [
    [capital(style.entity_nouns[0]), alert.entity && chooser({ entity: alert.entity }, {}, isolated(alert.entity))],
    ...worst.map(([name, value, unit]) => [`Worst ${name}`, withUnit(value, unit)]),
    ["Target", alert.target],
    ["Cause", alert.cause],
    ["Began", began(alert)],
    [alert.open ? "Open for" : "Lasted", listed(lasted(alert), alert.count > 0 && many(alert.count, alert.counted))],
    ["Ended", ended],
    ["Resolved as", alert.resolved?.replace("-", " ")],
    ["Involves", alert.related.length > 2 && alert.related.slice(0, 20).join(", ")],
  ];
  const pair = ([name, value]) => value && make("div", {}, make("dt", {}, name), make("dd", {}, value));
  return [make("p", {}, isolated(alert.reason), " ", note(`id\u00a0${alert.id}`)), make("dl", {}, facts.map(pair))];
}

function showFacts(overview, alert, entity) {
  const [heading, facts] = [byId("detail-heading"), byId("facts")];
  if (alert) {
    fill(heading, severityBadge(alert), isolated(alert.title));
    return fill(facts, alertFacts(alert, overview.style));
  }
  fill(heading, isolated(entity ? entity.name || "All records" : "No readings yet"));
  const own = overview.alerts.filter((each) => each.entity === entity?.name).length;
  const narrow = make("a", { href: addressOf({ find: entity?.name, show: "all" }) }, `List its ${alertNoun(overview.style)}s`);
  const lost = view().alert && make("p", { className: "error" }, "No alert here has the id in this link.");
  fill(facts, lost, entity && make("p", { className: "faint" }, entityWords(entity, overview.style), (own > 0 || source.live) && entity.name && [" · ", narrow]));
}

/** An alert's first and last place on the charts. */
function spanOf(alert, timed) {
  return timed ? alert.first_time !== null && [alert.first_time, alert.last_time] : alert.rows;
}

/** What to show unless the reader has chosen: everything, or an alert with some records on each side. */
function defaultStretch(places, span, timed) {
  const [first, last] = span ? [places.findLastIndex((at) => at < span[0]) + 1, places.findLastIndex((at) => at <= span[1])] : [];
  const around = Math.max(last - first, AROUND);
  const ends = [places[first - around] ?? places[0], places[last + around] ?? places.at(-1)];
  const [from, to] = span ? [Math.min(ends[0], span[0]), Math.max(ends[1], span[1])] : ends;
  const margin = (to - from) / 100 || (timed ? HOUR : 1);
  return [from - margin, to + margin];
}

const zoomTo = (stretch) => go({ from: stretch && Math.floor(stretch[0]), to: stretch && Math.ceil(stretch[1]) });

function moveCharts(shift, factor) {
  const [from, to] = detail.stretch;
  const [middle, half] = [(from + to) / 2 + shift * (to - from), Math.max(((to - from) / 2) * factor, 2)];
  zoomTo([middle - half, middle + half]);
}

function chosenStretch() {
  const { from, to } = view();
  return Number(from) < Number(to) && Math.abs(from) + Math.abs(to) < 1e15 && [Number(from), Number(to)];
}

function fetchSeries(alert, entity) {
  const span = alert && (spanOf(alert, true) || alert.rows);
  const [from, to] = chosenStretch() || (span && alert.open && alert.values.length ? [span[0]] : span) || [];
  const name = alert?.entity ?? entity?.name;
  return name === undefined ? [] : source.series(name, { from, to, around: chosenStretch() ? 1 : span ? AROUND : 500 });
}

/** Bring an open incident up to its latest outlier. The pipeline tells of one only when it grows more severe. */
function grown(alert, all) {
  if (!alert?.open || !alert.rows || !source.live || chosenStretch()) return alert;
  const later = (name) => all.find((each) => each.name === name)?.points.filter((p) => p.mark === OUTLIER && p.row > alert.rows[1]) ?? [];
  const points = alert.count ? alert.values.flatMap(([name]) => later(name)) : [];
  if (!points.length) return alert;
  const last = points.reduce((a, b) => (b.row > a.row ? b : a));
  const values = alert.values.map(([name, value, unit, low, high]) => {
    const distance = (each) => Math.max((low ?? -Infinity) - each, each - (high ?? Infinity));
    const worst = later(name).reduce((best, p) => ((high !== null && low > high) || distance(p.value) <= distance(best) ? best : p.value), value);
    return [name, worst, unit, low, high];
  });
  const count = alert.count + new Set(points.map(({ row }) => row)).size;
  return { ...alert, values, count, rows: [alert.rows[0], last.row], last_time: last.time ?? alert.last_time };
}

/** The row of the reading that an alert gives as an attribute's worst. */
function worstRow({ name, points }, alert, timed) {
  const [span, value] = [spanOf(alert, timed), alert.values.find(([each]) => each === name)?.[1]];
  const within = (point) => (timed ? point.time : point.row) >= span[0];
  return span && points.find((point) => point.mark > 0 && point.value === value && within(point))?.row;
}

function showCharts({ style }, alert, entity, all) {
  const subject = alert?.id ?? entity?.name;
  const points = all.flatMap((series) => series.points);
  const timed = points.every(({ time }) => time !== null) && points.some((p) => p.time !== points[0].time || p.row === points.at(-1).row && p.row === points[0].row);
  if (subject !== detail.subject) {
    const cursors = new Map(alert ? all.map((series) => [series.name, worstRow(series, alert, timed)]) : []);
    Object.assign(detail, { subject, room: CHARTS_AT_ONCE, cursors });
    byId("find-attribute").value = "";
  }
  const [width, words] = [byId("charts").clientWidth, byId("find-attribute").value];
  const last = all.map((series) => [series.length, series.points.at(-1)?.row]);
  const drawn = JSON.stringify([subject, alert?.last_time, chosenStretch(), width, words, detail.room, last]);
  if (drawn === detail.drawn || byId("charts").matches(":active")) return;
  detail.drawn = drawn;

  const span = alert && spanOf(alert, timed);
  const places = Float64Array.from(new Set(points.map((point) => (timed ? point.time : point.row)))).sort();
  const stretch = (detail.stretch = chosenStretch() || defaultStretch(places, span, timed));
  const atFault = (series) => !!alert?.values.some(([name]) => name === series.name);
  const varies = (series) => series.points.some((point) => point.value !== series.points[0].value);
  const wentFirst = (series) => alert?.values[0]?.[0] === series.name;
  const merits = [wentFirst, atFault, (series) => series.isScore, (series) => series.outliers, varies];
  const found = all.filter((series) => matches(series.name, words));
  found.sort((a, b) => merits.reduce((order, merit) => order || merit(b) - merit(a), 0));
  const shown = found.slice(0, Math.max(detail.room, Math.min(found.filter(atFault).length, 12)));
  const sampled = source.live && style.live_stride > 1;
  const options = { style, width, timed, stretch, span, sampled, cursors: detail.cursors, onZoom: zoomTo };
  const focused = byId("charts").contains(document.activeElement) && document.activeElement.id;
  const none = make("p", { className: "empty" }, subject === undefined ? "Charts appear as records come in." : "No values to draw.");
  byId("charts").replaceChildren(...(shown.length ? shown.map((series) => drawSeries(series, options)) : [none]));
  if (focused) byId(focused)?.focus({ preventScroll: true });
  if (points.length && !detail.charted) revealLinked(); // Until now, the page may have been too short to scroll that far.
  detail.charted ||= points.length > 0;

  for (const id of ["chart-tools", "legend", "chart-help"]) byId(id).hidden = !points.length;
  byId("legend").querySelector(".near").hidden = !points.some((point) => point.near !== null);
  byId("legend").querySelector(".warming").hidden = !byId("charts").querySelector(".warming");
  byId("date-label").hidden = !timed;
  byId("date").value = timed ? spoken((stretch[0] + stretch[1]) / 2).slice(0, 10) : "";
  byId("reset").hidden = !chosenStretch();
  byId("find-attribute").hidden = all.length <= CHARTS_AT_ONCE;
  offerMore(byId("more-charts"), found.length - shown.length, () => refresh((detail.room = shown.length + 5)));
}

function goToDate(date) {
  const half = Math.min(Math.max((detail.stretch[1] - detail.stretch[0]) / 2, DAY / 2), 3.5 * DAY);
  if (date >= "1000") zoomTo([-half, half].map((side) => Date.parse(date) + DAY / 2 + side));
}
