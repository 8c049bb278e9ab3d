"""The cards of a file that `caption -o` wrote. Its journal has the boxes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lstmr.manifests.errors import InputError
from lstmr.model.journal import Journal
from lstmr.model.report.cards import MOST_WORDS, Card, Pane, Prediction, caption_phrases
from lstmr.model.sentence import DANGLING, Emitted, Sentence, without_chance_matches
from lstmr.pipeline.features.captions import caption_spans
from lstmr.pipeline.features.fusion import Reading
from lstmr.pipeline.features.transcript import Transcript
from lstmr.pipeline.files import hash_bytes
from lstmr.pipeline.readers.caption_files.drafts import Draft, from_cell, read_drafts
from lstmr.pipeline.readers.images import from_bytes, read_image_file
from lstmr.pipeline.readers.sources.files import without_secrets
from lstmr.pipeline.readers.sources.stores import absolute, is_url
from lstmr.pipeline.records import Word


@dataclass
class Row:
    draft: Draft
    entry: dict[str, Any]  # The journal's; empty if there is none.
    base: Path

    @property
    def words(self) -> int:
        return min(len(self.entry.get("text", ())), MOST_WORDS)


def read_rows(path: Path) -> list[Row]:
    journal = Journal(path)
    entries, base = {each["image"]: each for each in journal.entries()}, journal.base
    rows = [Row(draft, entries.get(draft.image, {}), base) for draft in read_drafts(str(path))]
    if not rows:
        raise InputError(f"{path} has no captions. `lstmr caption RUN PHOTOS -o {path}` writes them.")
    return rows


def make_card(row: Row) -> Card:
    draft, name = row.draft, without_secrets(row.draft.image)
    written = row.entry.get("row", draft.row)
    whole = Transcript.from_json(row.entry["text"]) if "text" in row.entry else _without_boxes(draft)
    text = whole.of_tokens(whole.most_prominent(MOST_WORDS))
    is_corrected = "row" in row.entry and written["caption"] != draft.caption
    sentence = _traced(draft.caption, text, None if is_corrected else written.get("words"))
    prediction = Prediction("caption", 0, caption_phrases(sentence, range(len(text.words))), draft.confidence)
    pane = Pane("", "v0", None, text, [prediction], is_shortened=len(text.words) < len(whole.words))
    card = Card(name, name, None, [pane], draft.caption, is_corrected=is_corrected)
    if is_url(draft.image) and not row.entry:  # A file from someone else must not make lstmr fetch anything.
        card.problem = f"{name} is a URL that `lstmr caption` has not read here."
        return card
    try:
        content = read_image_file(absolute(row.base, draft.image))
        if row.entry.get("digest", "") not in ("", hash_bytes(content)):
            card.problem = f"{name} is another picture than the one that was captioned."
        else:
            card.picture = from_bytes(content, name)
            pane.size = card.picture.size
    except InputError:
        card.problem = f"{name} is missing or cannot be read."
    return card


def _without_boxes(draft: Draft) -> Transcript:
    """From the file's own column, as after a copy that left the journal behind."""
    blocks = (block.splitlines() for block in from_cell(str(draft.row.get("transcript") or "")).split("\n\n"))
    lines = ([line.split() for line in block if line.strip()] for block in blocks)
    return Transcript.of(
        [[[Reading(Word(text), None, True) for text in line] for line in own] for own in lines]
    )


def _traced(caption: str, text: Transcript, sources: list[dict[str, Any]] | None) -> Sentence:
    """With the boxes that lstmr gave its words, or else with those that spell them."""
    spans = caption_spans(caption, [word.text for word in text.words])
    places = {word.quad: at for at, word in enumerate(text.words) if word.quad}
    if sources and places:
        quads = (each["quad"] and tuple(map(tuple, each["quad"])) for each in sources)
        words = [Emitted(each["text"], places.get(quad)) for each, quad in zip(sources, quads, strict=True)]
        return Sentence(words, [word.text for word in words], caption, 0)
    words = []
    for *_, (word, _, found) in spans:
        following = (at for at in found if words and words[-1].token == at - 1)
        words.append(Emitted(word, next(following, next(iter(found), None))))
    words = without_chance_matches(words, DANGLING.__contains__)
    return Sentence(words, [caption[start:end] for start, end, _ in spans], caption, 0)
