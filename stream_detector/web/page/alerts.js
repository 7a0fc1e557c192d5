// The list of incidents or alerts.

const alertsAtOnce = () => (matchMedia("screen and (max-width: 860px)").matches ? 6 : 50);
const lengthOf = (alert) => (alert.first_time === null ? alert.count : (alert.open_at ?? alert.last_time) - alert.first_time);
const latestFirst = (a, b) => (b.time ?? b.rows?.[1] ?? 0) - (a.time ?? a.rows?.[1] ?? 0);
const ORDERS = {
  "": (a, b) => b.level - a.level || b.open - a.open || b.count - a.count || latestFirst(a, b),
  latest: latestFirst,
  longest: (a, b) => lengthOf(b) - lengthOf(a),
  name: (a, b) => a.entity.localeCompare(b.entity, "en", { numeric: true }) || latestFirst(a, b),
};
let alertRoom = alertsAtOnce();

const alertNoun = (style) => (style.lists_incidents ? "incident" : "alert");
const severityBadge = (alert) => make("span", { className: `badge level-${alert.level}` }, alert.severity);
const showsAll = (live) => (view().show ?? (live ? "open" : "all")) === "all";

function began(alert) {
  if (alert.first_time !== null) return toSecond(alert.first_time);
  return alert.rows && `row ${count(alert.rows[0])}`;
}

function lasted(alert) {
  if (alert.first_time === null) return alert.rows && many(alert.rows[1] - alert.rows[0] + 1, "row");
  return lengthOf(alert) >= SECOND && duration(lengthOf(alert));
}

const standing = (alert) => alert.resolved?.replace("-", " ") ?? alert.outcome ?? (alert.open && "still open");

/** Those that the reader's filters let through, in the reader's order. */
function listedAlerts(overview, live) {
  const { find = "", sort = "", until } = view();
  const text = (alert) => [alert.title, alert.entity, alert.reason, alert.id, ...alert.related].join("\n");
  const early = (alert) => !(alert.first_time > endOfDay(until));
  const found = overview.alerts.filter((alert) => (alert.open || showsAll(live)) && early(alert) && matches(text(alert), find));
  const order = Object.hasOwn(ORDERS, sort) ? ORDERS[sort] : ORDERS[""];
  return found.sort((a, b) => (live && !sort ? b.open - a.open : 0) || order(a, b));
}

function showAlerts(overview, alerts, chosen, live) {
  const [noun, all, { find, until }] = [alertNoun(overview.style), showsAll(live), view()];
  fill(byId("alerts-heading"), capital(`${noun}s `), alerts.length > 0 && note(count(alerts.length)));
  byId("show-open").ariaPressed = !all;
  byId("show-all").ariaPressed = all;
  byId("until-label").hidden = !all || !(live || overview.period);
  const item = (alert) =>
    chooser(
      { alert: alert.id },
      { id: `alert-${alert.id}`, ariaCurrent: alert.id === chosen?.id },
      severityBadge(alert),
      make("b", {}, isolated(alert.title)),
      make("span", {}, isolated(alert.reason)),
      note(listed(began(alert), lasted(alert), standing(alert))),
    );
  const none = find || (all && until) ? "Nothing matches." : all ? `No ${noun}s.` : `No ${noun} is open.`;
  const items = alerts.slice(0, alertRoom).map((alert) => make("li", {}, item(alert)));
  fill(byId("alert-list"), items.length ? items : make("li", { className: "empty" }, none));
  offerMore(byId("more-alerts"), alerts.length - items.length, () => refresh((alertRoom += 50)));
  byId("alerts-note").textContent = overview.alerts_note;
}

/** For flows: each host that an alert names, with what it did and what was done to it. */
function showHosts({ style, alerts }) {
  const hosts = new Map();
  for (const alert of alerts.toSorted(ORDERS[""])) {
    for (const name of new Set([alert.entity, alert.related[0]].filter(Boolean))) {
      if (!hosts.has(name)) hosts.set(name, { worst: alert, made: 0, received: 0 });
      hosts.get(name)[name === alert.related[0] ? "received" : "made"]++;
    }
  }
  byId("hosts").hidden = style.lists_incidents || !hosts.size;
  if (byId("hosts").hidden) return;
  const row = ([name, { worst, made, received }]) => {
    const href = addressOf({ ...NOTHING_CHOSEN, find: name });
    const link = make("a", { id: `host-${name}`, href, onclick: () => byId("alerts").scrollIntoView() }, isolated(name));
    const roles = listed(made > 0 && `source of ${many(made, "alert")}`, received > 0 && `target of ${many(received, "alert")}`);
    const words = isolated(listed(worst.title, began(worst)));
    return make("li", {}, make("span", {}, link, make("br"), note(roles)), make("span", {}, severityBadge(worst), " ", words));
  };
  fill(byId("host-list"), [...hosts].slice(0, 15).map(row));
}
