"""Whole folders, with real processes and real signals."""

import json
import os
import pty
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

from PIL import Image

from lstmr.pipeline import progress
from tests.model.captioning.conftest import PHOTOS
from tests.support import LSTMR, run, run_json, start, wait_until

NAMES = [f"photos/{number:02}.png" for number in range(PHOTOS)]


def lines_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_ten_kills_give_the_file_of_a_call_that_is_left_alone(call, scheduler, monkeypatch):
    for number in range(PHOTOS, 400):
        Image.new("RGB", (100 + number, 50)).save(f"photos/more{number}.png")
    call, killed, chance = [*call, "photos", "--scheduler", scheduler], Path("killed.csv"), random.Random(0)
    run(*call, "-o", "alone.csv")
    monkeypatch.setenv("PACE", "0.004")
    for _ in range(10):
        before, process = lines_in(killed), start(*call, "-o", killed)
        wait_until(lambda: lines_in(killed) > before + 1 or process.poll() is not None)  # noqa: B023
        os.killpg(process.pid, signal.SIGKILL)
        assert process.communicate() and process.returncode == -signal.SIGKILL
        assert before < lines_in(killed) < 400
        os.truncate(killed, killed.stat().st_size - chance.randrange(60))
    run(*call, "-o", killed)
    assert killed.read_bytes() == Path("alone.csv").read_bytes()
    assert lines_in(killed) == 401


def test_a_folder_goes_to_workers_and_a_photo_that_kills_one_fails_alone(call):
    Image.new("RGB", (100, 66)).save(NAMES[-3])
    Image.new("RGB", (100, 13)).save(NAMES[5])
    Path(NAMES[7]).write_bytes(b"no picture")
    script = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += "from lstmr.cli.main import main; main()"
    command = [sys.executable, "-c", script, *map(str, call), "photos", "--json", "-o", "out.jsonl"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    printed, has_torch = result.stdout.splitlines()
    assert has_torch == "False"
    rows = json.loads(printed)
    assert [row["image"] for row in rows] == [name for at, name in enumerate(NAMES) if at not in (5, 7, 37)]
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == rows
    assert [row["caption"] for row in rows[:4]] == [row["caption"] for row in run_json(*call, "few")]
    assert re.findall("Error: (.*?)[,.]?$", result.stderr, re.M) == [
        f"{NAMES[5]}: RuntimeError: no such glyph",
        *re.findall(f"{NAMES[7]}: not an image.*PPM", result.stderr),
        f"{NAMES[-3]} killed its worker",
    ]


def test_one_photo_starts_no_cluster(call, monkeypatch):
    monkeypatch.delattr("lstmr.pipeline.execution.cluster.local_pool")
    assert len(run_json(*call, NAMES[0], "--workers", 2)) == 1


def test_an_existing_cluster_need_not_share_the_current_folder(call, scheduler, tmp_path, monkeypatch):
    expected = run_json(*call, "few")
    Path("run").symlink_to(call[1])
    monkeypatch.chdir("/")
    command = [
        *LSTMR,
        "caption",
        "run",
        *call[2:],
        "few",
        "--json",
        "--scheduler",
        scheduler,
        "--plot",
        "plots",
    ]
    assert json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout) == expected
    assert len(list(tmp_path.glob("plots/*.plot.png"))) == 4


def test_what_a_worker_finds_wrong_with_the_call_reaches_the_user(call, scheduler):
    cluster = ["few", "--scheduler", scheduler, "-o", "out.csv"]
    assert "is not a run" in run("caption", "few", *cluster, status=2).stderr
    assert "cannot use --label" in run(*call, *cluster, "--label", "Sign", status=2).stderr
    assert "Give one" in run(*call, *cluster, "--workers", 2, status=2).stderr
    assert not Path("out.csv").exists()


def test_a_log_gets_the_time_left_once_a_whole_batch_is_done(call, scheduler, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    log = run(*call, "photos", "-o", "out.csv", "--scheduler", scheduler).stderr
    assert re.search(r"Captioning: (?!1/)\d+/40, 0:\d\d:\d\d left", log)


def test_a_terminal_gets_the_bar_and_a_pipe_the_captions(call, scheduler):
    ours, theirs = pty.openpty()
    command = [*LSTMR, *map(str, call), "few", "--scheduler", scheduler]
    printed = subprocess.check_output(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, text=True)
    assert printed == run(*call, "few").stdout
    assert b"Captioning" in os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
