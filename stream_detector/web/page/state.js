// What the reader is looking at. It is kept in the address, so that Back, a reload and a shared link all keep it.

const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressOf(changes) {
  const entries = Object.entries({ ...view(), ...changes }).filter(([, value]) => value !== null);
  // Not a bare fragment: in a notebook's frame that would lead to the notebook's own address.
  return `${location.href.split("#")[0]}#${new URLSearchParams(entries)}`;
}

const go = (changes) => location.assign(addressOf(changes));
const adjust = (changes) => location.replace(addressOf(changes)); // Adds no step for Back.
const NOTHING_CHOSEN = { alert: null, entity: null, from: null, to: null };

/** A link that chooses an alert or an entity, and brings its details into sight. */
function chooser(choice, properties, ...children) {
  const href = addressOf({ ...NOTHING_CHOSEN, ...choice });
  return make("a", { href, onclick: revealDetail, ...properties }, ...children);
}

/** Bring into sight what the address names. On a phone, that is below the list. */
function revealLinked() {
  if (view().alert || view().entity) revealDetail();
}

function revealDetail() {
  const heading = byId("detail-heading");
  setTimeout(() => {
    const { top } = heading.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) heading.scrollIntoView();
    heading.focus({ preventScroll: true });
  });
}
