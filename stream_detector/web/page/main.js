// Puts the page together, and keeps it in step with the address and, for the console, with the pipeline.

const REFRESH = 2 * SECOND;
const source = byId("data").textContent ? await reportSource(byId("data").textContent) : consoleSource();
let [latestRefresh, summaryWidth, lastAnswer] = [0, 0, null];

function showHeader({ name, headline, subline, notices, footer, pipelines = [] }) {
  document.title = source.live ? `${headline} · ${name}` : `${name} · stream-detector`;
  for (const [id, text] of Object.entries({ headline, subline, footer })) fill(byId(id), text);
  const link = (each) => make("a", { id: `pipeline-${each}`, href: `#pipeline=${each}`, ariaCurrent: each === name }, each);
  fill(byId("name"), pipelines.length > 1 ? pipelines.map(link) : name);
  showNotices(notices);
}

const showNotices = (notices) => fill(byId("notices"), notices.map((text) => make("p", { className: "notice" }, text)));

async function draw() {
  const [turn, chosen] = [++latestRefresh, view()];
  const [overview, known] = await Promise.all([source.overview(chosen), source.entities()]);
  const [alerts, entities] = [listedAlerts(overview, source.live), withStates(known, overview)];
  const named = (name) => entities.find((each) => each.name === name);
  const asked = [...overview.alerts, overview.asked_for].find((each) => each && each.id === chosen.alert);
  const alert = asked ?? (chosen.entity === undefined && !chosen.alert ? alerts[0] : undefined);
  const entity = alert ? undefined : chosen.entity === undefined ? entities[0] : (named(chosen.entity) ?? { name: chosen.entity, level: null });
  const series = await fetchSeries(alert, entity);
  if (turn !== latestRefresh) return;

  document.querySelector("main").hidden = false;
  byId("sign-in").hidden = true;
  showHeader(overview);
  for (const id of ["find", "sort", "until"]) if (byId(id) !== document.activeElement) byId(id).value = chosen[id] ?? "";
  showAlerts(overview, alerts, alert, source.live);
  showFacts(overview, grown(alert, series), entity);
  showCharts(overview, grown(alert, series), entity, series);
  showHosts(overview);
  showEntities(overview, entities, alert?.entity ?? entity?.name);
  if (source.live) {
    showHealth(overview);
    showActions(overview);
    showButtons(overview, alert, entity);
  } else if (summaryWidth !== (summaryWidth = document.body.clientWidth)) showSummary(overview);
  lastAnswer = Date.now();
  document.body.dataset.ready = "";
}

async function refresh() {
  try {
    await draw();
  } catch (error) {
    byId("sign-in").hidden = error.status !== 401;
    const since = lastAnswer ? ` What is shown is from ${toSecond(lastAnswer)} UTC.` : "";
    showNotices([`${capital(error.message)}.${since}`]);
    byId("pulse").hidden = true;
    fill(byId("headline"), error.status === 401 ? "Sign in" : "Out of date");
    document.title = byId("headline").textContent;
    if (!(error instanceof Refusal)) reportError(error);
  }
}

byId("show-open").onclick = () => go({ show: "open", until: null });
byId("show-all").onclick = () => go({ show: "all" });
byId("find").oninput = ({ target }) => adjust({ find: target.value || null });
byId("sort").onchange = ({ target }) => adjust({ sort: target.value || null });
byId("until").onchange = ({ target }) => adjust({ until: target.value || null });
byId("earlier").onclick = () => moveCharts(-0.5, 1);
byId("later").onclick = () => moveCharts(0.5, 1);
byId("wider").onclick = () => moveCharts(0, 3);
byId("closer").onclick = () => moveCharts(0, 1 / 3);
byId("reset").onclick = () => zoomTo(null);
byId("date").onchange = ({ target }) => goToDate(target.value);
byId("new-mute").onclick = () => openDialog("mute");
byId("new-rule").onclick = () => openDialog("rule");
byId("find-attribute").oninput = byId("find-entity").oninput = onhashchange = onresize = () => refresh();
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  localStorage.setItem("token", encodeURIComponent(event.target.elements.token.value.trim()));
  refresh();
};

await refresh();
revealLinked();
while (source.live) {
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * REFRESH : REFRESH));
  await refresh();
}
