"use strict";
const byId = (id) => document.getElementById(id);
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'").replace(/\s+/g, " ");

const gallery = byId("cards");
const cards = all(gallery, ".card").map((element) => ({
  element,
  text: fold(all(element, ".searched").map((part) => part.textContent).join(" ")),
  scores: Object.fromEntries([
    ["-", 0],
    ...all(element, "[data-score]").map((row) => [row.dataset.run, Number(row.dataset.score)]),
  ]),
}));

function filter() {
  const words = fold(byId("search").value).split(" ");
  const [selector, split] = [byId("filter").value, byId("split").value];
  for (const { element, text } of cards) {
    element.hidden = !(
      words.every((word) => text.includes(word)) &&
      (!selector || element.querySelector(selector)) &&
      (!split || element.dataset.split === split)
    );
  }
  byId("count").value = `${cards.filter((card) => !card.element.hidden).length} of ${cards.length}`;
}

// An order is "A B": by run A's score less run B's, downwards, where "-" stands for zero.
function sort() {
  const [plus, minus] = byId("sort").value.split(" ");
  const key = ({ scores }) => (plus in scores && minus in scores ? scores[plus] - scores[minus] : -1e9);
  gallery.append(...[...cards].sort((a, b) => key(b) - key(a)).map((card) => card.element));
}

function point({ target }) {
  for (const element of all(gallery, ".lit")) element.classList.remove("lit");
  const pane = target.closest(".pane");
  if (!pane) return;
  const tokens = target.closest("[data-tokens]")?.dataset.tokens.split(" ") ?? [];
  for (const token of tokens) {
    for (const element of all(pane, `[data-tokens~="${token}"]`)) element.classList.add("lit");
  }
  const run = target.closest(".prediction")?.dataset.run;
  if (run) for (const path of all(pane, ".path")) path.classList.toggle("shown", path.dataset.run === run);
}

for (const type of ["pointerover", "focusin"]) document.body.addEventListener(type, point);
for (const id of ["search", "filter", "split"]) {
  for (const type of ["input", "change"]) byId(id).addEventListener(type, filter);
}
byId("sort").addEventListener("change", sort);
byId("boxes").addEventListener("change", ({ target }) => gallery.classList.toggle("bare", !target.checked));
document.querySelector(".controls").addEventListener("submit", (event) => event.preventDefault());
for (const button of all(document, "[data-search]")) {
  button.addEventListener("click", () => {
    byId("search").value = button.dataset.search;
    byId("filter").value = ".not-read";
    filter();
    byId("gallery").scrollIntoView();
  });
}
filter();
