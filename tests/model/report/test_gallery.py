import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from lstmr.model.report import gallery
from tests.model.report.browsing import find, one, press, shown
from tests.model.report.conftest import PHOTO, SIGNS
from tests.support import run, run_json


def decode(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def pictures(page):
    return [decode(uri) for uri in re.findall(r'data:image/[^"]+', page.read_text(encoding="utf-8"))]


def test_each_picture_is_stored_once_in_full_and_without_its_comment(report):
    stored = pictures(report)
    assert len(stored) == 2 * len(SIGNS) and {picture.size for picture in stored} == {(384, 288), PHOTO}
    assert "private remark" not in str([picture.info for picture in stored])


@pytest.mark.parametrize("size", [(600, 400), (20_000, 1)])
def test_a_picture_uses_its_share_and_no_more(size):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    small, large = (gallery.data_uri(noise, share) for share in (3000, 60_000))
    assert 1500 < len(small) <= 3000 and len(small) < len(large) <= 60_000
    assert decode(small).width <= decode(large).width


def test_cards_share_the_budget_and_the_page_has_a_limit(work, tmp_path, monkeypatch):
    output = tmp_path / "new" / "page.html"
    monkeypatch.setattr(gallery, "GALLERY_BYTES", 130_000)
    monkeypatch.setattr(gallery, "LEAST_PICTURE_BYTES", 500)
    written = run_json("report", work, "-o", output)
    assert written["shown"] == written["images"] == 2 * len(SIGNS)
    assert written["bytes"] == output.stat().st_size < 190_000
    monkeypatch.setattr(gallery, "MOST_IMAGES", 5)
    assert "at most 5 images, so 9 are left out" in run("report", work, "-o", output).stderr


def test_every_listed_word_has_an_example(desktop, work, tmp_path):
    output = tmp_path / "page.html"
    assert run_json("report", work, "--images", 2, "--split", "val", "-o", output)["shown"] == 2
    desktop.get(output.as_uri())
    assert not any(image.startswith("seen-") for image in shown(desktop))
    words = find(desktop, "[data-search]")
    for word in words:
        press(word)
        assert len(shown(desktop)) == 1
    assert words and "missed it in 2 images. The gallery has 1 of them" in one(desktop, "#note").text
