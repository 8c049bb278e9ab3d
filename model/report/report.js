"use strict";
const byId = (id) => document.getElementById(id);
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'").replace(/\s+/g, " ").trim();
const on = (target, types, listener) => types.split(" ").forEach((type) => target.addEventListener(type, listener));

// Filtering and sorting. The URL's fragment holds the state, and the controls and the cards follow it.

const [form, gallery, viewer, loupe] = ["controls", "cards", "viewer", "loupe"].map(byId);
const fields = ["search", "filter", "split", "sort"].map(byId);
const [search, filter, split, sort] = fields;
const cards = all(gallery, ".card").map((element) => ({
  element,
  tags: new Set(fold(element.dataset.tags).split(" ")),
  text: fold(all(element, ".searched").map((part) => part.textContent).join(" ")),
  scores: Object.fromEntries([
    ["-", 0],
    ...all(element, "[data-score]").map((row) => [row.dataset.run, Number(row.dataset.score)]),
  ]),
}));

function activeFilters() {
  const words = fold(search.value).split(" ");
  const has = (card, word) => (word.startsWith("missed:") ? card.tags.has(word) : card.text.includes(word));
  const listed = all(document, "[data-search]").find((button) => fold(button.dataset.search) === words.join(" "));
  const option = filter.selectedOptions[0];
  return [
    words[0] && { name: `“${search.value}”`, facts: listed?.dataset, test: (card) => words.every((word) => has(card, word)) },
    filter.value && { name: `“${option.text}”`, facts: option.dataset, test: (card) => card.tags.has(filter.value) },
    split.value && { name: `the split “${split.value}”`, test: (card) => card.element.dataset.split === split.value },
  ].filter(Boolean);
}

// What the whole data set has of a filter, as the gallery is a sample.
function explain({ facts, test }) {
  const count = cards.filter(test).length;
  return count < facts?.total ? `${facts.note} The gallery has ${count} of them; a larger --images shows more.` : facts?.note;
}

function render() {
  const filters = activeFilters();
  // An order is "A B": by run A's score less run B's, downwards, where "-" stands for zero.
  const [plus, minus] = (sort.value || filter.selectedOptions[0].dataset.sort || "- -").split(" ");
  const key = ({ scores }) => (plus in scores && minus in scores ? scores[plus] - scores[minus] : -1e9);
  for (const card of cards) card.element.hidden = !filters.every(({ test }) => test(card));
  gallery.append(...[...cards].sort((a, b) => key(b) - key(a)).map((card) => card.element));

  const count = cards.filter((card) => !card.element.hidden).length;
  const alone = filters.map(({ name, test }) => `${cards.filter(test).length || "none"} match ${name}`);
  const empty = `Of the gallery's ${cards.length} images, ${alone.join(" and ")}${alone.length > 1 ? ", and none match together" : ""}.`;
  byId("count").value = `${count} of ${cards.length}${filters.length ? ": " : ""}${filters.map(({ name }) => name).join(", ")}`;
  byId("note").textContent = [!count && empty, ...filters.map(explain)].filter(Boolean).join(" ");
  byId("everything").hidden = !filters.length;
  document.body.classList.toggle("bare", !byId("boxes").checked);
}

function load() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) {
    field.value = state.get(field.id) ?? "";
    if (field.selectedIndex < 0) field.value = ""; // The link was made for another report.
  }
  byId("boxes").checked = state.get("boxes") !== "off";
  viewer.close();
  render();
  if (state.size && !history.state) showResults(); // Back and Forward restore the position themselves.
}

function save({ typing = false } = {}) {
  const state = new URLSearchParams(fields.filter((field) => field.value).map((field) => [field.id, field.value]));
  if (!byId("boxes").checked) state.set("boxes", "off");
  if (`${state}` === location.hash.slice(1)) return false;
  const step = typing && history.state?.typing ? "replaceState" : "pushState"; // One step for a whole search.
  history[step]({ typing }, "", `#${state}`);
  render();
  return true;
}

const showResults = () => byId("results").scrollIntoView();

on(window, "popstate", load);
on(form, "submit", (event) => event.preventDefault());
on(form, "input change", ({ target }) => {
  if (save({ typing: target === search }) && target.id !== "boxes") showResults();
});
for (const button of all(document, "[data-search], [data-filter], #everything")) {
  on(button, "click", () => {
    [search.value, filter.value, split.value] = [button.dataset.search ?? "", button.dataset.filter ?? "", ""];
    save();
    showResults();
  });
}
for (const link of all(document, "nav a")) {
  on(link, "click", (event) => {
    event.preventDefault(); // It would overwrite the state.
    document.querySelector(link.hash).scrollIntoView();
  });
}
new ResizeObserver(() => document.documentElement.style.setProperty("--bar", `${form.offsetHeight}px`)).observe(form);
load();

// Lighting a word's boxes. A word that was clicked, tapped or reached by Tab stays lit until another is.

let chosen = null;
let pointed = null;

function light(word) {
  if (word === pointed) return;
  pointed = word;
  for (const element of all(document, ".lit")) element.classList.remove("lit");
  for (const token of word?.dataset.tokens.split(" ") ?? []) {
    for (const element of all(word.closest(".pane"), `[data-tokens~="${token}"]`)) element.classList.add("lit");
  }
  magnify();
}

// The loupe shows the lit box if it is off screen, behind the controls or too small to read.
function magnify() {
  const pane = pointed?.closest(".card .pane");
  const quad = pointed?.matches(".quad") ? pointed : pane?.querySelector(".quad.lit");
  loupe.hidden = true;
  if (!pane || !quad) return;
  const [box, word, around, bar] = [quad, pointed, pane, form].map((element) => element.getBoundingClientRect());
  const clear = box.top >= bar.bottom && box.bottom <= innerHeight && Math.min(box.width, box.height) >= 14;
  if (clear || around.bottom <= bar.bottom || around.top >= innerHeight) return;
  const drawing = quad.ownerSVGElement.cloneNode(true);
  const { x, y, width, height } = quad.getBBox();
  const side = Math.max(width * 1.3, height * 2.6, drawing.viewBox.baseVal.width / 10);
  drawing.setAttribute("viewBox", `${x + (width - side) / 2} ${y + (height - side / 2) / 2} ${side} ${side / 2}`);
  drawing.removeAttribute("tabindex");
  loupe.replaceChildren(drawing);
  loupe.classList.toggle("low", word.top < (bar.bottom + innerHeight) / 2); // Away from the word.
  loupe.hidden = false;
}

on(document, "pointermove click focusin", ({ type, target, pointerType }) => {
  if (type === "pointermove" && pointerType === "touch") return; // A finger that scrolls chooses nothing.
  const word = target.closest("[data-tokens]");
  if (type === "click" || (type === "focusin" && word)) chosen = word;
  light(word ?? chosen);
  if (type !== "pointermove" && word?.matches("#viewer .token")) centre(viewer.querySelector(".quad.lit"));
  const run = target.closest(".prediction")?.dataset.run;
  if (run) for (const path of all(target.closest(".pane"), ".path")) path.classList.toggle("shown", path.dataset.run === run);
});
on(window, "scroll resize", magnify);

// The enlarged picture: it fills the window, or more, so that its smallest token is 20 pixels high.

const centre = (quad) => quad?.scrollIntoView({ block: "center", inline: "center" });

function enlarge(original, { clientX, clientY }) {
  const spot = new DOMPoint(clientX, clientY).matrixTransform(original.getScreenCTM().inverse());
  const [drawing, tokens] = [original, original.nextElementSibling].map((element) => element.cloneNode(true));
  const frame = byId("frame");
  frame.replaceChildren(drawing);
  viewer.querySelector(".tokens").replaceWith(tokens);
  viewer.showModal();
  const { width, height } = original.viewBox.baseVal;
  const heights = all(original, ".quad polygon").map(({ points: [a, , , d] }) => Math.hypot(a.x - d.x, a.y - d.y));
  const fitting = Math.min(frame.clientWidth / width, frame.clientHeight / height);
  const scale = Math.max(fitting, 1000 / Math.max(width, height), Math.min(20 / Math.min(...heights), 3));
  drawing.removeAttribute("tabindex");
  drawing.role = "img";
  drawing.style = `width: ${Math.floor(width * scale)}px; font-size: ${18 / scale}px`;
  frame.scrollTo(spot.x * scale - frame.clientWidth / 2, spot.y * scale - frame.clientHeight / 2);
}

on(gallery, "click keydown", (event) => {
  const drawing = event.target.closest(".drawing");
  if (!drawing || (event.key && !["Enter", " "].includes(event.key))) return;
  event.preventDefault();
  enlarge(drawing, event);
});
on(byId("close"), "click", () => viewer.close());
