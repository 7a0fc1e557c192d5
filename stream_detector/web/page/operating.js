// What only the console has: the pipeline's health, and the operator's actions.

const RESOLUTIONS = {
  fixed: ["Fixed", "It was real, and has been dealt with. A sensor is learned afresh."],
  normal: ["This is normal", "This is how things are from now on."],
  "false-alarm": ["False alarm", "Its like will not alarm here again. Worse still will."],
};

function showHealth({ health }) {
  const { words, well, parts } = health;
  const state = (fine) => (fine === null ? "idle" : fine ? "well" : "bad");
  byId("pulse").hidden = byId("running").hidden = false;
  const onclick = () => byId("health-heading").focus();
  fill(byId("pulse"), make("button", { id: "to-health", className: `dot ${state(well)}`, onclick }, words));
  const row = (part) => make("li", {}, make("span", { className: `dot ${state(part.well)}` }, part.name), note(part.words));
  fill(byId("stage-list"), parts.map(row));
}

function showActions({ actions, style }) {
  byId("new-rule").hidden = !style.lists_incidents;
  const row = ({ id, words, time }) => {
    const undo = make("button", { id: `undo-${id}`, ariaLabel: `Undo: ${words}`, onclick: () => actAndTell({ type: "undo", id }) }, "Undo");
    return make("li", {}, make("span", {}, isolated(words), " ", note(toSecond(time).slice(0, 16))), undo);
  };
  fill(byId("action-list"), actions.length ? actions.map(row) : make("li", { className: "faint" }, "None is in force."));
}

function showButtons({ style }, alert, entity) {
  const name = alert?.entity ?? entity?.name;
  const attribute = alert?.values[0]?.[0] ?? "";
  const subject = `${alert?.id ?? ""}-${name}`; // In the ids, so that buttons are replaced when their subject is.
  const button = (key, text, title, onclick) => make("button", { id: `${key}-${subject}`, title, onclick }, text);
  const resolve = ([as, [text, title]]) =>
    button(as, text, title, () => {
      adjust({ alert: alert.id }); // It stays in sight when it leaves the list.
      actAndTell({ type: "resolve", id: alert.id, as });
    });
  const retire = () => confirm(`Retire ${name}? Its incidents close, and its silence is no longer reported.`) && actAndTell({ type: "retire", entity: name });
  const buttons = name !== undefined && [
    ...(alert && !alert.resolved ? Object.entries(RESOLUTIONS).map(resolve) : []),
    alert?.resolved && button("undo", "Undo", "Take the resolution back", () => actAndTell({ type: "undo", id: alert.id })),
    // A mute goes by the source, which an attack by many lacks.
    alert?.related[0] !== name && button("mute", "Mute…", "Silence it for a while", () => openDialog("mute", { entity: name })),
    style.lists_incidents && button("rule", "Set a rule…", "Limits, direction and sensitivity", () => openDialog("rule", { entity: name, attribute })),
    style.lists_incidents && name && button("retire", "Retire…", "It is gone for good", retire),
  ];
  fill(byId("acts"), buttons);
}

let toastTimer;
function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 8 * SECOND);
}

/** Send an action. The server questions a doubtful one, and the reader may insist. */
async function act(action) {
  try {
    toast((await source.act(action)).words);
  } catch (error) {
    if (error.status !== 409 || !confirm(`${capital(error.message)}\n\nGo on all the same?`)) throw error;
    toast((await source.act({ ...action, force: true })).words);
  }
  await refresh();
}

async function actAndTell(action) {
  toast("Sending…");
  await act(action).catch((error) => toast(`Not done: ${error.message}`));
}

function openDialog(type, values = {}) {
  const dialog = byId(`${type}-dialog`);
  const [form, problem] = [dialog.querySelector("form"), dialog.querySelector(".error")];
  form.reset();
  problem.textContent = "";
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  dialog.querySelector(".cancel").onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
    if (fields.missing) fields.missing = fields.missing.trim().split(/,?\s+|;/);
    if (fields.weekly) fields.weekly = true;
    act({ type, ...fields }).then(() => dialog.close(), (error) => (problem.textContent = capital(error.message)));
  };
  dialog.showModal();
}
