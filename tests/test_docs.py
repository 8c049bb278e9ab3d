"""Runs the `sh` and `python` blocks of the README and the manual's first pages."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lstmr
from lstmr.pipeline.signs import write_signs
from tests.support import run

ROOT = Path(__file__).parents[1]
RUN_PAGES = ["README.md", "docs/datasets.md", "docs/engines.md", "docs/training.md", "docs/python.md"]


@pytest.fixture(scope="module")
def users_folder(tmp_path_factory):
    """What the pages assume: photos/, captions.csv, val.json, and work/ with a run."""
    folder = tmp_path_factory.mktemp("docs")
    files = write_signs(folder, {"train": 3, "val": 2})
    (folder / "images").rename(folder / "photos")
    train = json.loads(files["train"].read_text())
    names = {image["id"]: image["file_name"] for image in train["images"]}
    with (folder / "captions.csv").open("w", newline="") as table:
        rows = ([names[row["image_id"]], row["caption"]] for row in train["annotations"])
        csv.writer(table).writerows([["image", "caption"], *rows])
    captions = [part for split, file in files.items() for part in ("--captions", f"{split}={file}")]
    run("init", folder / "work", *captions, "--images", folder / "photos")
    lstmr.prepare(folder / "work")
    run("train", folder / "work", "--run", "first", "--set", "epochs=1")
    return folder


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M))


@pytest.mark.parametrize("page", RUN_PAGES)
def test_a_pages_commands_and_code_run(page, users_folder, tmp_path):
    folder = shutil.copytree(users_folder, tmp_path / "folder")
    # CI itself calls the make targets, and these tests run inside one of them.
    commands = re.sub(r"^make .*\n", "", blocks(page, "sh"), flags=re.M)
    code = blocks(page, "python")
    assert commands or code
    if "--run first" in commands:
        shutil.rmtree(folder / "work/runs")
    if "init work" in commands:
        shutil.rmtree(folder / "work")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (["bash", "-euo", "pipefail", "-c", commands], [sys.executable, "-c", code]):
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
