// Where the page gets its data: from within itself for a report, and from the server for the console.

const [WARMING, BOUNDARY, OUTLIER] = [-1, 2, 3]; // A point's mark.
const AROUND = 60; // Records shown on each side of an alert.

/** Unpack columns of points into each entity's series. */
function readCharts({ attributes, charts }) {
  const entities = Array.from({ length: charts.entities }, () => []);
  let [at, row, time] = [0, 0, 0];
  for (const [number, drawn, length, outliers, boundary] of charts.series) {
    const points = [];
    for (const end = at + drawn; at < end; at++) {
      row += charts.row[at];
      time += charts.time[at];
      const [value, low, high, mark] = [charts.value[at], charts.low[at], charts.high[at], charts.mark[at]];
      const [near, reason] = [charts.neighbours[at] ?? null, mark > 0 && charts.reasons[row]];
      points.push({ row, time: charts.time[at] === null ? null : time, value, low, high, near, mark, reason });
    }
    const [name, unit, circular, isScore] = attributes[number % attributes.length];
    const series = { name, unit, circular, isScore, points, length, outliers, boundary };
    entities[Math.floor(number / attributes.length)].push(series);
  }
  return entities;
}

async function reportSource(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const series = new Map(readCharts(data).map((each, rank) => [data.entities[rank].name, each]));
  return {
    live: false,
    overview: async () => data,
    entities: async () => data.entities,
    series: async (entity) => series.get(entity) ?? [],
  };
}

class Refusal extends Error {}

function consoleSource() {
  async function ask(path, query = {}, body = undefined) {
    const token = localStorage.getItem("token");
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const given = new URLSearchParams(Object.entries({ ...query, pipeline: view().pipeline }).filter(([, value]) => value !== undefined));
    const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
    const answer = await fetch(`api/${path}?${given}`, { ...options, signal: AbortSignal.timeout(30 * SECOND) }).catch(() => {
      throw new Refusal("the console is not answering");
    });
    if (answer.ok) return answer.json();
    throw Object.assign(new Refusal(await answer.text()), { status: answer.status });
  }
  let entities;
  return {
    live: true,
    overview: ({ show, find, until, alert }) => ask("overview", { show, find, until: endOfDay(until), alert }),
    async entities() {
      // A long list is asked for less often.
      const { pipeline } = view();
      if (!entities || entities.pipeline !== pipeline || Date.now() > entities.time + 2 * entities.list.length) {
        entities = { pipeline, time: Date.now(), list: await ask("entities") };
      }
      return entities.list;
    },
    series: async (entity, stretch) => readCharts(await ask("series", { entity, ...stretch }))[0],
    act: (action) => ask("actions", {}, action),
  };
}

const endOfDay = (date) => (Date.parse(date) ? Date.parse(date) + DAY - 1 : undefined);
