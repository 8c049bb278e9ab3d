"""Formats that keep the engine's lines, and the limits on a line's words."""

import json

import pytest

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.ocr_files.source import read_ocr_source

BOX = [[10, 20], [110, 20], [110, 40], [10, 40]]


def read(tmp_path, content, name="a.json"):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_ocr_source(tmp_path / name, ["a"])["a"]


@pytest.mark.parametrize("geometry", [[[0.05, 0.2], [0.55, 0.4]], [[x / 200, y / 100] for x, y in BOX]])
def test_doctr_has_fractions_and_gives_the_height_first(tmp_path, geometry):
    lines = [
        {"words": [{"value": text, "confidence": 0.5, "geometry": geometry} for text in line]}
        for line in ("AB", "C")
    ]
    record = read(
        tmp_path, {"pages": [{"page_idx": 0, "dimensions": [100, 200], "blocks": [{"lines": lines}]}]}
    )
    assert (record.texts, record.lines, record.size) == (["A", "B", "C"], [0, 0, 1], (200, 100))
    assert record.corners(None)[0].round(6).tolist() == BOX


def test_surya_names_its_images_and_marks_styles(tmp_path):
    line = {"text": "<b>FRESH</b> BREAD <3", "polygon": BOX, "confidence": 0.9}
    pages = [{"text_lines": [line], "image_bbox": [0, 0, 200, 100], "page": 1}]
    (word,) = read(tmp_path, {"a": pages, "b": pages}, "results.json").words((400, 200))
    assert (word.text, word.quad[2]) == ("FRESH BREAD <3", (220, 80))


def test_tesseracts_table_keeps_its_lines(tmp_path):
    header = "level page_num block_num par_num line_num word_num left top width height conf text"
    rows = [header, "5 1 1 1 1 1 0 0 9 9 90 A", "5 1 1 1 1 2 99 0 9 9 90 B", "5 1 2 1 1 1 0 20 9 9 90 C"]
    assert read(tmp_path, "\n".join(rows).replace(" ", "\t"), "a.tsv").lines == [0, 0, 1]


@pytest.mark.parametrize("mark", ["TEMPORARY", "待识别"])
def test_a_box_that_ppocrlabel_has_not_read_is_no_word(tmp_path, mark):
    labels = [{"transcription": text, "points": BOX} for text in ("FRESH", mark)]
    assert read(tmp_path, f"p/a.png\t{json.dumps(labels)}", "Label.txt").texts == ["FRESH"]


def test_the_words_inside_lines_count_towards_the_limit(tmp_path):
    record = read(tmp_path, {"image_id": "a", "words": ["a " * 1000] * 1000})
    with pytest.raises(InputError, match="more words than the limit of 20,000"):
        record.words(None)


def test_a_record_in_another_folder_is_not_taken(tmp_path):
    rows = [{"image_id": name, "words": ["x"]} for name in ("2024/a", "2024/b")]
    (tmp_path / "o.json").write_text(json.dumps(rows))
    assert list(read_ocr_source(tmp_path / "o.json", ["2023/a", "photos/2024/b"])) == ["photos/2024/b"]
