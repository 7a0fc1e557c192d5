// Builds elements and spells numbers. Names and reasons only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat().filter((child) => child || child === 0);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const note = (text) => make("span", { className: "note" }, text);
const isolated = (text) => make("bdi", {}, text);

/** Replace an element's children if they have changed. The focus stays on the descendant with the same id. */
function fill(element, ...children) {
  const draft = make("div", {}, ...children);
  if (draft.innerHTML === element.innerHTML) return;
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  element.replaceChildren(...draft.childNodes);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

/** Show a button for the rest of a list, if there is any. */
function offerMore(button, left, onclick) {
  Object.assign(button, { hidden: left <= 0, textContent: `${count(left)} more…`, onclick });
}

const count = (number) => number.toLocaleString("en");
const many = (number, one, more = `${one}s`) => `${count(number)} ${number === 1 ? one : more}`;
const listed = (...notes) => present(notes).join(" · ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const matches = (text, words) => text.toLowerCase().includes(words.trim().toLowerCase());
const figure = (value) => `${Number(value.toPrecision(12))}`;
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 });
const withUnit = (value, unit) => `${figure(value)}${unit && unit !== "°" ? " " : ""}${unit}`;

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const spoken = (time) => new Date(time).toJSON()?.slice(0, -1).replace("T", " ").replace(/(:00)?\.000$/, "") ?? "?";
const toSecond = (time) => spoken(Math.floor(time / SECOND) * SECOND);

function duration(span) {
  const units = [[DAY, "days"], [HOUR, "hours"], [MINUTE, "minutes"]];
  const [size, name] = units.find(([each]) => span >= 2 * each) ?? [SECOND, "s"];
  return `${count(Math.round(span / size))} ${name}`;
}
