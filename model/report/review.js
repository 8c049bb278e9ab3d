// Reviewing. A card's review is {caption, status}, where the status is "accepted", "corrected" or "skipped".
// The browser keeps each under a key of its own, so that two tabs do not overwrite each other's work.

const SOURCE = `lstmr:${document.body.dataset.source}`;
const keyOf = (card) => `${SOURCE}:${card.element.dataset.fingerprint}:${card.file}`;
const isDone = (review) => Boolean(review?.caption.trim()) && review.status !== "skipped";
const say = (text) => {
  byId("message").textContent = text;
  if (text) byId("message").scrollIntoView({ block: "center" });
};
let isKept = true;
let foreign = stored(SOURCE) ?? []; // Loaded rows of photos that this page lacks. A download keeps them.

function stored(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function store(key, value) {
  try {
    value ? localStorage.setItem(key, JSON.stringify(value)) : localStorage.removeItem(key);
  } catch {
    if (isKept) alert("This browser does not let the page keep your edits. Download them before you leave.");
    isKept = false;
  }
}
on(window, "beforeunload", (event) => isKept || event.preventDefault());

function show(card, review) {
  const { draft, corrected } = card.element.dataset;
  card.review = review ?? (corrected === undefined ? null : { caption: draft, status: "corrected" });
  const state = isDone(card.review) ? "done" : card.review?.status === "skipped" ? "skipped" : "to-do";
  for (const tag of ["done", "skipped", "to-do"]) card.tags[tag === state ? "add" : "delete"](tag);
  card.element.dataset.state = state;
  if (!card.editor) return;
  const [field, text] = [card.editor.querySelector("textarea"), card.review?.caption ?? draft];
  if (field.value !== text) field.value = text;
  card.editor.querySelector("output").value = state === "to-do" ? "" : card.review.status;
}

function showProgress() {
  const [done, skipped] = ["done", "skipped"].map((tag) => cards.filter((card) => card.tags.has(tag)).length);
  byId("progress").value = `${done} of ${cards.length} done${skipped ? `, ${skipped} skipped` : ""}`;
}

function record(card, review) {
  store(keyOf(card), review);
  show(card, review);
}

function placeEditor({ element, editor }) {
  const sides = all(element, ".said");
  (sides.length === 1 ? sides[0] : element).append(editor);
}

function addEditor(card) {
  card.editor = byId("editor").content.firstElementChild.cloneNode(true);
  const field = card.editor.querySelector("textarea");
  const act = (action) => {
    const isDraft = field.value === card.element.dataset.draft;
    if (action === "reset" && !isDraft && !confirm("Discard your changes to this caption?")) return;
    const status = action === "skip" ? "skipped" : isDraft ? "accepted" : "corrected";
    record(card, action === "reset" || (action === "type" && isDraft) ? null : { caption: field.value, status });
    showProgress();
    if (action === "accept" || action === "skip") viewer.open ? viewer.close() : advance(card);
  };
  on(field, "input", () => act("type"));
  on(card.editor, "click", ({ target }) => target.matches("button") && act(target.value));
  on(field, "keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    act(event.altKey ? "skip" : "accept");
  });
  placeEditor(card);
  show(card, card.review);
  field.setSelectionRange(field.value.length, field.value.length);
}

let isTouch = false; // Then a focused field would cover the photo with the phone's keyboard.
on(document, "pointerdown keydown", ({ pointerType }) => (isTouch = pointerType === "touch"));

function advance({ element }) {
  const order = shownCards();
  const next = order[order.indexOf(element) + 1];
  if (!next) return byId("download").focus();
  fill(next);
  next.scrollIntoView();
  (isTouch ? next : next.querySelector("textarea")).focus();
}

on(document, "click keydown", (event) => {
  const source = event.target.closest("[data-insert]");
  // A click on a word of the transcript only lights its box.
  if (!source || (source.matches("bdi") ? event.key !== "Enter" : event.type !== "click")) return;
  event.preventDefault();
  const card = viewer.open ? enlarged : cardsByElement.get(source.closest(".card"));
  const field = card.editor.querySelector("textarea");
  const { value, selectionStart: start, selectionEnd: end } = field;
  const before = /(^|[\s(“„«]|(^|\s)["'])$/.test(value.slice(0, start)) ? "" : " ";
  const after = /^[\p{L}\p{N}]/u.test(value.slice(end)) ? " " : "";
  field.setRangeText(before + source.dataset.insert + after, start, end, "end");
  field.dispatchEvent(new Event("input"));
  if (!isTouch) field.focus({ preventScroll: true });
});

// The download. As in drafts.py, an apostrophe keeps a spreadsheet from taking text for a formula or a number.

const RISKY = /^'*(\s*[-=+@＝＋－＠]|[\t\r]|([^\p{L}\p{N}_]*\p{Nd}(\p{Nd}|[^\p{L}\p{N}_])*(e[-+]?\p{Nd}+|[ap]m)?|true|false|\s*[[(].*[\])]\s*)$)/isu;
const asCell = (text) => `"${(RISKY.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
const fromCell = (cell) => (RISKY.test(cell) ? cell.replace(/^'/, "") : cell);

on(byId("download"), "click", () => {
  const own = cards.filter((card) => isDone(card.review)).map((card) => ({ file: card.file, ...card.review }));
  const rows = [...own, ...foreign].map(({ file, caption, status }) => `${asCell(file)},${asCell(caption.trim())},,${status}\r\n`);
  say(rows.length ? "" : "There is nothing to download yet. Accept or correct a caption first.");
  if (!rows.length) return;
  const file = new Blob(["\ufeffimage,caption,confidence,status\r\n", ...rows], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "corrected.csv" }).click();
});

function parseTable(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ","; // A spreadsheet may have saved it with another.
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|(?!")([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "y");
  const rows = [[]];
  while (cell.lastIndex < text.length) {
    const found = cell.exec(text);
    if (!found) throw new Error(`row ${rows.length} has a stray quotation mark`);
    rows.at(-1).push(found[1]?.replaceAll('""', '"') ?? found[2]);
    if (found[3] !== separator) rows.push([]);
  }
  return rows.filter((row) => row.some((each) => each.trim()));
}

async function readDownload(file) {
  const text = new TextDecoder().decode(await file.arrayBuffer());
  if (text.includes("\ufffd")) throw new Error('it is not UTF-8. Save it as "CSV UTF-8"');
  const [header = [], ...rows] = parseTable(text);
  const [image, caption, status] = ["image", "caption", "status"].map((name) => header.map(fold).indexOf(name));
  // Drafts have no status, and must not count as reviewed.
  if (Math.min(image, caption, status) < 0) throw new Error("it lacks the columns image, caption and status of a download");
  const read = (row) => ({ file: fromCell(row[image]), caption: fromCell(row[caption] ?? ""), status: row[status] === "accepted" ? "accepted" : "corrected" });
  return rows.map(read).filter(isDone);
}

function merge(rows) {
  const byFile = new Map(cards.map((card) => [card.file, card]));
  const [own, others] = [true, false].map((isOwn) => rows.filter((row) => byFile.has(row.file) === isOwn));
  const differs = ({ file, caption }) => {
    const { review, element } = byFile.get(file);
    return review && ![caption, element.dataset.draft].includes(review.caption.trim());
  };
  const conflicts = own.filter(differs).length;
  const replace = conflicts && confirm(`The file has other text for ${conflicts} of the captions that you changed here. Use the file's?`);
  for (const { file, ...review } of own.filter((row) => replace || !differs(row))) record(byFile.get(file), review);
  foreign = [...new Map([...foreign, ...others].map((row) => [row.file, row])).values()];
  store(SOURCE, foreign);
  showProgress();
  return `Loaded ${own.length} of the file's ${rows.length} captions.${others.length ? " The others are of photos that this page lacks, and a download keeps them." : ""}`;
}

on(byId("load"), "click", () => byId("upload").click());
on(byId("upload"), "change", async ({ target }) => {
  const [file] = target.files;
  say(await readDownload(file).then(merge, (error) => `${file.name} was not loaded: ${error.message}.`));
  target.value = "";
});

function showStored() {
  const files = new Set(cards.map((card) => card.file));
  for (const card of cards) {
    const { file, ...loadedEarlier } = foreign.find((row) => row.file === card.file) ?? {};
    if (file && !stored(keyOf(card))) store(keyOf(card), loadedEarlier);
    show(card, stored(keyOf(card)));
  }
  foreign = foreign.filter((row) => !files.has(row.file));
  showProgress();
}
on(window, "storage", showStored);
showStored();
