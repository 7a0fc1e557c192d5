// Every entity with its state, as a list and on a map.

let entityRoom = 12;

/** Give each entity its worst alert: for the console, of those that are open. */
function withStates(entities, { alerts }) {
  const worst = new Map();
  for (const alert of alerts.toSorted(ORDERS[""]).reverse()) {
    if (alert.open || !source.live) worst.set(alert.entity, alert);
  }
  const rank = ({ level, judged, retired }) => level ?? (retired ? -3 : judged ? -2 : -1);
  return entities
    .map((entity) => {
      const alert = worst.get(entity.name);
      return { ...entity, level: alert?.level ?? entity.level ?? null, severity: alert?.severity };
    })
    .sort((a, b) => rank(b) - rank(a));
}

const stateClass = ({ level, judged, retired }) => (level !== null ? `level-${level}` : judged && !retired ? "well" : "warming");

function stateWord({ level, severity, judged, outliers, retired }) {
  if (level !== null) return severity ?? ["info", "warning", "critical"][level];
  return retired ? "retired" : !judged ? "not judged" : !outliers && "well";
}

function entityWords(entity, style) {
  const records = entity.records && many(entity.records, style.record_noun);
  const latest = entity.last_time && `latest ${style.record_noun} ${toSecond(entity.last_time)}`;
  return listed(stateWord(entity), entity.outliers > 0 && many(entity.outliers, "outlier"), records, latest);
}

function showEntities(overview, entities, chosen) {
  const [, plural] = overview.style.entity_nouns;
  byId("entities").hidden = !entities.some(({ name }) => name);
  byId("entities-heading").textContent = capital(plural);
  byId("entities-note").textContent = overview.entities_note;
  Object.assign(byId("find-entity"), { hidden: entities.length < 2, placeholder: `Find among ${count(entities.length)}`, ariaLabel: `Find among the ${plural}` });
  const found = entities.filter(({ name }) => matches(name, byId("find-entity").value));
  const item = (entity) =>
    chooser(
      { entity: entity.name },
      { id: `entity-${entity.name}`, className: `dot ${stateClass(entity)}`, ariaCurrent: entity.name === chosen },
      isolated(entity.name || "(unnamed)"),
      note(listed(stateWord(entity), entity.outliers > 0 && many(entity.outliers, "outlier"))),
    );
  const items = found.slice(0, entityRoom).map((entity) => make("li", {}, item(entity)));
  fill(byId("entity-list"), items.length ? items : make("li", { className: "note" }, "No such name."));
  offerMore(byId("more-entities"), found.length - items.length, () => refresh((entityRoom += 120)));
  const placed = found.filter(({ latitude, longitude }) => latitude !== null && longitude !== null && Math.abs(latitude) <= 90 && Math.abs(longitude) <= 360);
  byId("map").hidden = !placed.length;
  if (placed.length) drawMap(byId("map"), placed, chosen);
}

/** The longitude from which all the others lie eastward in the least room, so that the Pacific is not cut in two. */
function westernEdge(longitudes) {
  const sorted = Float64Array.from(longitudes, (each) => (each + 360) % 360).sort();
  const gap = (index) => (sorted[index] - sorted.at(index - 1) + 360) % 360;
  return sorted[sorted.reduce((widest, _, index) => (gap(index) > gap(widest) ? index : widest), 0)];
}

function drawMap(element, entities, chosen) {
  const width = element.clientWidth;
  const height = Math.min(Math.round(width * 0.62), 380);
  const edge = westernEdge(entities.map(({ longitude }) => longitude));
  const east = ({ longitude }) => edge + ((((longitude + 360) % 360) - edge + 360) % 360);
  const ends = (of) => entities.reduce(([a, b], each) => [Math.min(a, of(each)), Math.max(b, of(each))], [Infinity, -Infinity]);
  const [[west, farEast], [south, north]] = [ends(east), ends(({ latitude }) => latitude)];
  const squeeze = Math.max(Math.cos(((south + north) / 360) * Math.PI), 0.3);
  const extent = Math.max(((farEast - west) * squeeze) / width, (north - south) / height);
  const scale = 0.8 / (extent || 20 / height); // Pixels a degree of latitude.
  const x = (longitude) => width / 2 + (longitude - (west + farEast) / 2) * squeeze * scale;
  const y = (latitude) => height / 2 - (latitude - (south + north) / 2) * scale;
  const land = (turn) => shape("path", { class: "land", d: LAND, transform: `translate(${x(turn)} ${y(0)}) scale(${(squeeze * scale) / 10} ${scale / 10})` });

  // One dot to a spot, of the worst entity there.
  const spots = new Map();
  for (const entity of entities) {
    const spot = { entity, cx: Math.round(x(east(entity))), cy: Math.round(y(entity.latitude)) };
    const key = `${spot.cx >> 2} ${spot.cy >> 2}`;
    if (!spots.has(key) || entity.name === chosen) spots.set(key, spot);
  }
  const dots = [...spots.values()].reverse();
  const dot = ({ entity, cx, cy }) => {
    const r = entity.level > 0 ? 7 : dots.length > 300 ? 3 : 5;
    const kind = `station ${stateClass(entity)}${entity.name === chosen ? " chosen" : ""}`;
    return shape("circle", { class: kind, cx, cy, r }, shape("title", {}, listed(entity.name, stateWord(entity))));
  };
  const name = ({ entity, cx, cy }) => {
    const side = cx > width / 2 ? { x: cx - 10, "text-anchor": "end" } : { x: cx + 10 };
    return shape("text", { class: "place", y: cy + 4, ...side }, entity.name.slice(0, 24));
  };
  const named = dots.filter(({ entity }) => entity.level > 0 || entity.name === chosen).slice(-6);
  const coarse = scale > 150; // So close, these coasts would mislead.
  const attributes = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "A map of those in the list" };
  fill(element, shape("svg", attributes, !coarse && [0, 360, 720].map(land), dots.map(dot), named.map(name)));
  element.onclick = (event) => {
    const box = element.firstChild.getBoundingClientRect();
    const distance = ({ cx, cy }) => Math.hypot(event.clientX - box.x - cx, event.clientY - box.y - cy);
    const nearest = dots.reduce((best, each) => (distance(each) <= distance(best) ? each : best));
    if (distance(nearest) < 24) revealDetail(go({ ...NOTHING_CHOSEN, entity: nearest.entity.name }));
  };
}
