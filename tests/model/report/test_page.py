import base64
import re
import shutil

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from lstmr.model.report import page as pages
from tests.model.report.conftest import HOSTILE_CAPTION, HOSTILE_ID, HOSTILE_TOKEN, SIGNS
from tests.support import run, run_json


@pytest.fixture(scope="module")
def report(work):
    run("report", work, "--run", "first", "--run", "second", "-o", work / "report.html")
    return work / "report.html"


@pytest.fixture
def page(browser, report):
    browser.get(report.as_uri())
    yield browser
    assert browser.get_log("browser") == []  # Errors, and requests that the page's policy refused.


def find(parent, selector):
    return parent.find_elements(By.CSS_SELECTOR, selector)


def texts(parent, selector):
    return [element.get_property("textContent") for element in find(parent, selector)]


def shown(page):
    return texts(page, ".card:not([hidden]) h3")


def card(page, image_id):
    element = find(page, ".card")[texts(page, ".card h3").index(image_id)]
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def choose(page, control, option):
    Select(page.find_element(By.ID, control)).select_by_visible_text(option)


def test_the_page_needs_nothing_else_and_holds_each_picture_once(page, report):
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    pictures = re.findall(r"data:image/jpeg;base64,([^\"]+)", report.read_text(encoding="utf-8"))
    assert len(pictures) == 2 * len(SIGNS)
    assert b"private remark" not in base64.b64decode(pictures[0])


def test_captions_tokens_and_file_names_stay_text(page):
    hostile = card(page, HOSTILE_ID)
    assert texts(hostile, ".references li")[0] == HOSTILE_CAPTION
    assert texts(hostile, "header bdi") == [f"{HOSTILE_ID}.jpg"]
    assert HOSTILE_TOKEN in texts(hostile, ".tokens .token")
    assert texts(page, ".failed b") == ["<i>broken"] * 2
    assert (len(find(page, "script")), find(page, "#injected, img, .failed i")) == (1, [])


def test_variants_stand_side_by_side_with_their_own_word_types(page):
    sharp, dull = find(card(page, "beer"), ".pane")
    # In one call: cards are laid out as they come into view, which moves those below between two calls.
    left, right = page.execute_script(
        "return [...arguments].map(e => e.getBoundingClientRect())", sharp, dull
    )
    assert left["y"] == right["y"] and left["x"] < right["x"]
    assert (
        texts(sharp, ".references li") == texts(dull, ".references li") == ["A sign that says “Cold Beer”."]
    )
    assert texts(sharp, ".references .read") == ["Cold", "Beer"]
    assert texts(dull, ".references .missed") == ["Beer"]
    assert (len(find(sharp, ".quad")), len(find(dull, ".quad"))) == (3, 0)
    assert "roads (read as R0ADS?)" in texts(card(page, "typo"), ".not-read")[0]


def test_pointing_at_a_word_lights_its_boxes(page):
    bread = card(page, "bread")
    copied = find(bread, "[data-run='0'] .copied")
    assert [word.text for word in copied] == ["FRESH", "BREAD"]
    ActionChains(page, duration=0).move_to_element(copied[1]).perform()
    assert texts(page, ".quad.lit") == ["BREAD"]
    lit, unlit = (find(bread, selector)[0] for selector in (".quad.lit", ".quad:not(.lit)"))
    assert lit.value_of_css_property("fill") != unlit.value_of_css_property("fill")
    ActionChains(page, duration=0).move_to_element(find(card(page, "beer"), ".references .read")[1]).perform()
    assert texts(page, ".quad.lit") == ["BEER", "BEER"]


def test_the_path_meets_the_copied_boxes_in_order(page):
    (path,) = find(card(page, "bread"), "[data-run='0'] polyline")
    # The middles of the boxes' lower edges are at 12.5% and 30.5% of 384, and 50% of 288.
    assert path.get_dom_attribute("points") == "48.0,144.0 117.1,144.0"
    assert [mark.text for mark in find(card(page, "bread"), ".path text")] == ["1", "2"]


def test_searching_and_filtering(page):
    search = page.find_element(By.ID, "search")
    search.send_keys("r0ads SLOW")
    assert sorted(shown(page)) == ["seen-typo", "typo"]
    choose(page, "split", "val")
    assert (shown(page), page.find_element(By.ID, "count").text) == (["typo"], "1 of 12")
    search.clear()
    choose(page, "filter", "The OCR missed a word")
    assert sorted(shown(page)) == ["beer", "bread", "long", "typo"]
    find(page, "[data-search='beer']")[0].click()
    assert shown(page) == ["beer"]


def test_sorting_by_score_and_by_difference(page):
    def scores(run):
        return [
            float(row.get_dom_attribute("data-score")) for row in find(page, f".prediction[data-run='{run}']")
        ]

    choose(page, "sort", "first: best first")
    assert scores(0) == sorted(scores(0), reverse=True) and len(set(scores(0))) > 2
    choose(page, "sort", "first: worst first")
    assert scores(0) == sorted(scores(0))
    assert set(shown(page)[: len(SIGNS)]) == set(SIGNS)  # Images without a prediction come last.
    choose(page, "sort", "Where first beats second")
    gaps = [first - second for first, second in zip(scores(0), scores(1), strict=True)]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 0


def test_scores_and_curves_are_the_runs_own(page, work):
    run("predict", work / "runs" / "first", work, "--split", "val", "-o", work / "val.json")
    scores = run_json("evaluate", work / "val.json", "--references", work.parent / "val.json", "--no-java")
    assert texts(page, ".result dd")[:3] == [
        f"{scores[name]:.1f}" for name in ("CIDEr-D", "BLEU-4", "ROUGE-L")
    ]
    curves = [line.get_dom_attribute("points").split() for line in find(page, ".chart polyline")]
    assert [len(points) for points in curves] == [3] * 4
    # The second engine reads the first token alone, so it misses 5 of the 9 words.
    assert "55.6% missed by the OCR" in texts(page, ".result .key")[1]


def test_nothing_sticks_out_on_a_phone(page):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        assert page.execute_script("return document.documentElement.scrollWidth") == 360
        first, second = find(card(page, HOSTILE_ID), ".pane")
        assert first.rect["x"] == second.rect["x"] and first.rect["x"] + first.rect["width"] < 360
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_gallery_is_a_sample_within_its_budget(work, tmp_path, monkeypatch):
    output = tmp_path / "new" / "page.html"
    assert run_json("report", work, "--images", 5, "--split", "val", "-o", output)["shown"] == 5
    assert "seen-" not in output.read_text(encoding="utf-8")
    monkeypatch.setattr(pages, "GALLERY_BYTES", 60_000)
    written = run_json("report", work, "-o", output)
    assert 0 < written["shown"] < written["images"] == 12
    assert written["bytes"] == output.stat().st_size < 90_000


def test_a_work_without_its_pixels_shows_its_tokens(work, tmp_path):
    copy = shutil.copytree(work, tmp_path / "work")
    moved = (work.parent / "images").rename(tmp_path / "images")
    try:
        run("report", copy, "-o", tmp_path / "page.html")
    finally:
        moved.rename(work.parent / "images")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "data:image" not in html and re.search(r'class="spelt"[^>]*>R0ADS<', html)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [(["--run", "frist"], '"first"'), (["--variant", "dul"], '"dull"'), (["--split", "vall"], '"val"')],
)
def test_a_wrong_name_gets_a_suggestion_and_no_page(work, tmp_path, flags, advice):
    assert advice in run("report", work, *flags, "-o", tmp_path / "page.html", status=2).stderr
    assert list(tmp_path.iterdir()) == []
