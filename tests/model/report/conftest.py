import os
import shutil

import pytest
from PIL import Image
from selenium import webdriver

from lstmr.pipeline.signs import write_signs
from tests.support import rosetta_row, run, write_rows

HOSTILE_CAPTION = 'A sign: </li><script>document.title="x"</script> {{ 7 * 7 }} &amp; <img src=x onerror=f()>'
HOSTILE_TOKEN = '"><b/id=injected>'
HOSTILE_ID = "<u id=injected>'\" é"
SIGNS = {
    "bread": (["FRESH", "BREAD"], "A sign that says Fresh Bread"),
    "beer": (["COLD", "BEER", "BEER"], "A sign that says “Cold Beer”."),
    "typo": (["SLOW", "R0ADS"], "A sign that says Slow Roads"),
    "long": (["PARK", "LANE", "SALE", "OPEN"], "Open Sale Lane Park, in white letters"),
    "blank": ([], "An empty wall"),
    HOSTILE_ID: (["STOP", HOSTILE_TOKEN], HOSTILE_CAPTION),
}


@pytest.fixture(scope="package")
def work(tmp_path_factory):
    """Two variants and a run on each, with one image that is not a picture."""
    folder = tmp_path_factory.mktemp("report")
    write_signs(folder, {"train": 1})
    rows = {"train": [], "val": []}
    ocr = {"sharp": [], "dull": []}
    for name, (tokens, caption) in SIGNS.items():
        for split, image_id in (("train", f"seen-{name}"), ("val", name)):
            with Image.open(folder / "images" / "train_0000.jpg") as picture:
                picture.save(folder / "images" / f"{image_id}.jpg", comment="private remark")
            rows[split].append({"image_id": image_id, "file_name": f"{image_id}.jpg", "caption": caption})
            ocr["sharp"].append(rosetta_row(image_id, tokens))
            ocr["dull"].append(rosetta_row(image_id, tokens[:1], boxes=False))
    (folder / "images" / "<i>broken.jpg").write_text("not a picture")
    rows["train"].append({"image_id": "<i>broken", "file_name": "<i>broken.jpg", "caption": "A sign"})
    for name, content in (rows | ocr).items():
        write_rows(folder / f"{name}.json", content)

    work = folder / "work"
    captions = [f"--captions={split}={folder / split}.json" for split in rows]
    sharp, dull = (f"--ocr=file:{folder / name}.json" for name in ocr)
    run("init", work, *captions, "--images", folder / "images", sharp, "--objects", "none")
    run("prepare", work, "--workers", 1, status=1)
    run("prepare", work, "--workers", 1, "--variant", "dull", dull, status=1)
    quick = [
        "--preset=paper-small",
        "--set=epochs=3",
        "--set=min_epoch_steps=15",
        "--set=vocabulary_threshold=0",
    ]
    run("train", work, "--run", "first", *quick)
    run("train", work, "--run", "second", "--variant", "dull", *quick)
    return work


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "no-first-run", f"user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    flags += [
        f"disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")
    ]
    if os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium does not start as root with it.
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_window_size(1280, 1000)
        yield browser
