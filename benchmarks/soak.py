"""Kill `lstmr prepare` at random moments, and compare what the reruns make with an undisturbed run."""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from lstmr.pipeline.prepared.maintenance import verify
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.signs import write_signs
from lstmr.pipeline.work import init

VICTIMS = ("all", "main process", "worker")


def arrays(variant: Variant) -> list[np.ndarray]:
    found = []
    for features in map(variant.features, variant.items):
        found += [features.quads, features.confidences, features.phoc, features.relations]
        found += [features.fasttext, features.appearance]
        found += [features.objects.features, features.objects.boxes] if features.objects else []
    return [each.astype(np.float32) for each in found if each is not None]


def check_same(work: Path, reference: Path, tolerance: float = 0) -> None:
    report, expected = verify(work, "default"), verify(reference, "default")
    if not report["ok"] or report != expected:
        raise AssertionError(f"{report} is not {expected}")
    for ours, theirs in zip(arrays(Variant(work)), arrays(Variant(reference)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def workers_of(process: subprocess.Popen) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [
            child for child in psutil.Process(process.pid).children() if "spawn_main" in str(child.cmdline())
        ]
    return []


def _prepare(work: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "lstmr", "prepare", str(work), "--workers", "2"]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )


def _finish(process: subprocess.Popen) -> None:
    errors = process.communicate(timeout=600)[1].decode()
    if process.returncode:
        raise AssertionError(f"prepare ended with status {process.returncode}:\n{errors}")


def _kill(process: subprocess.Popen, victim: str, rng: random.Random) -> bool:
    with suppress(psutil.Error, ProcessLookupError, IndexError):
        if victim == "worker":
            rng.choice(workers_of(process)).kill()
        else:
            (os.killpg if victim == "all" else os.kill)(process.pid, signal.SIGKILL)
        return True
    return False


def soak(folder: Path, kills: int, pictures: int, ocr: str, seed: int = 0) -> dict[str, object]:
    """Raises AssertionError at the first difference."""
    rng = random.Random(seed)
    write_signs(folder, {"train": pictures})
    reference, work = folder / "reference", folder / "work"
    init(
        reference, captions={"train": [folder / "train.json"]}, images={"all": [folder / "images"]}, ocr=[ocr]
    )
    started = time.monotonic()
    _finish(_prepare(reference))
    seconds = time.monotonic() - started
    done: Counter[str] = Counter()
    compared = 0
    while done.total() < kills:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        shutil.copy(reference / "manifest.yaml", work)
        while True:
            process = _prepare(work)
            while done.total() < kills and process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(0, seconds / 2))
                victim = VICTIMS[done.total() % len(VICTIMS)]
                if process.poll() is None and _kill(process, victim, rng):
                    done[victim] += 1
                    if victim != "worker":
                        process.wait()
            if process.returncode != -signal.SIGKILL:
                break
            process.communicate(timeout=60)  # Ends only once no worker holds the pipe.
        _finish(process)
        check_same(work, reference)
        compared += 1
    return {"kills": dict(done), "finished_and_equal": compared, "undisturbed_seconds": round(seconds, 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--pictures", type=int, default=6)
    parser.add_argument("--ocr", default="rapidocr")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = soak(Path(scratch), options.kills, options.pictures, options.ocr, options.seed)
    print(
        json.dumps(result) if options.json else "\n".join(f"{key}: {value}" for key, value in result.items())
    )
