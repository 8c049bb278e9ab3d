import json
import unicodedata

import pytest

from lstmr.pipeline.execution.alphabets import LANGUAGES, mention_unwritable
from lstmr.pipeline.records import Item
from lstmr.pipeline.stages.choices import Choices, Engines
from lstmr.pipeline.stages.ocr import Ocr
from lstmr.pipeline.work import init
from tests.pipeline.engines.models import paddle_folder, sign
from tests.support import run

VIETNAMESE, GERMAN = "Biển hiệu ghi phở bò", "Ein großes Schild hängt da"


@pytest.fixture
def unwritable(tmp_path):
    def find(captions, *engines):
        ocr = {f"source{number}": engine for number, engine in enumerate(engines)}
        stages = Ocr.build(Choices(Engines(ocr=ocr, objects="none", fasttext=None), tmp_path))
        return mention_unwritable([Item("a", "train", captions=tuple(captions))], stages)

    return find


@pytest.mark.parametrize(
    ("caption", "engine", "letters", "setting"),
    [
        (unicodedata.normalize("NFD", VIETNAMESE), "rapidocr", "ểệở", "--ocr tesseract:vie"),
        ("Да", "rapidocr", "Да", "{engine: paddleocr, options: {language: ru}}"),
        ("ሀ", "rapidocr", "ሀ", "--ocr tesseract:LANGUAGE"),
        (GERMAN, "tesseract", "ßä", "--ocr rapidocr"),
    ],
)
def test_the_letters_and_the_setting_that_reads_them_are_named(
    unwritable, said, caption, engine, letters, setting
):
    assert unwritable([caption, "A sign"], engine) == letters
    (warning,) = said
    assert warning.startswith(f"50% of the captions use letters that {engine} cannot write")
    assert setting in warning


def test_nothing_is_said_where_nothing_is_lost_or_known(unwritable, said):
    assert unwritable([GERMAN, "门口有一块招牌。", "Ｃａｆé ❤️ 3²"], "rapidocr") == ""
    assert unwritable([GERMAN], "tesseract", "rapidocr") == ""
    assert unwritable([VIETNAMESE], "rapidocr", "file:ocr.json") == ""
    assert unwritable([VIETNAMESE] + ["A sign"] * 100, "rapidocr") == ""
    assert said == []


def test_paddleocr_has_the_alphabet_of_its_model_and_the_languages_that_are_named(unwritable, tmp_path):
    from lstmr.pipeline.engines.paddle import _published_names

    assert unwritable([VIETNAMESE, GERMAN], f"paddleocr:{paddle_folder(tmp_path / 'paddle')}") == "ểệở"
    for language in filter(None, (paddle for paddle, _ in LANGUAGES.values())):
        assert "PP-OCRv5_mobile_rec" in _published_names(language)["rec"]


def test_prepare_says_it_every_time(tmp_path, scheduler):
    sign(["Pho"], size=(200, 200))[0].save(tmp_path / "a.png")
    (tmp_path / "train.csv").write_text(f"image,caption\na.png,{VIETNAMESE}\n", encoding="utf-8")
    files = {"captions": {"train": [tmp_path / "train.csv"]}, "images": {"all": [tmp_path]}}
    init(tmp_path / "work", **files, ocr=["rapidocr:0.25x"], objects="none")
    for _ in range(2):
        result = run("prepare", tmp_path / "work", "--scheduler", scheduler, "--json")
        assert json.loads(result.stdout)["unwritable_letters"] == "ểệở"
        assert "Warning: 100% of the captions use letters" in result.stderr
