"""The stages without a network, the unchanged rerun and the loader, on growing synthetic data sets."""

import argparse
import io
import json
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import psutil

from benchmarks import synthetic
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.execution.tasks import Task, run_task
from lstmr.pipeline.features.geometry import relations
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.store.shard import SHARD_SIZE
from lstmr.pipeline.work import read_manifest

TOKENS = 20
PROBE_IMAGES = 60
IMAGES_PER_TAR = 10_000


def timed_prepare(work: Path) -> dict[str, float]:
    """The real command with one worker, start-up included: its processes' time and their peak memory."""
    command = [sys.executable, "-m", "lstmr", "prepare", str(work), "--workers", "1"]
    started, main, worker, together = time.perf_counter(), 0, 0, 0
    seconds: dict[int, float] = {}  # By process.
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in tree}
            own, *others = (each.memory_info().rss for each in tree)
            main, worker, together = max(main, own), max([worker, *others]), max(together, own + sum(others))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError("prepare failed")
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": sum(seconds.values()),
        "main_mb": main / 1e6,
        "worker_mb": worker / 1e6,
        "total_mb": together / 1e6,
    }


def with_tar_shards(work: Path) -> Path:
    """A second WORK with shards like img2dataset's: three members per image, each with a PAX header."""
    images, shards = sorted(work.with_name("images").iterdir()), work.with_name("shards")
    shards.mkdir()
    for number, start in enumerate(range(0, len(images), IMAGES_PER_TAR)):
        with tarfile.open(shards / f"{number:05}.tar", "w") as tar:
            for image in images[start : start + IMAGES_PER_TAR]:
                for suffix, content in ((".png", image.read_bytes()), (".json", b"{}"), (".txt", b"A sign")):
                    header = tarfile.TarInfo(image.stem + suffix)
                    header.size, header.mtime = len(content), time.time()
                    tar.addfile(header, io.BytesIO(content))
    (packed := work.with_name("packed")).mkdir()
    manifest = (work / "manifest.yaml").read_text()
    (packed / "manifest.yaml").write_text(manifest.replace(str(work.with_name("images")), str(shards)))
    return packed


def timed_task(task: Task) -> float:
    started = time.process_time()
    if failed := run_task(task, threads=1):
        raise RuntimeError(failed)
    return time.process_time() - started


def stage_seconds(work: Path, scratch: Path) -> dict[str, float]:
    """Each phase again in a new worker: loading FastText, reading parents, computing and writing."""
    inventory = Inventory.of(work, read_manifest(work), "default")
    seconds = {}
    with get_context("spawn").Pool(1) as worker:
        for phase in inventory.phases:
            stored = {stage.name: inventory.plan.found[stage.name] for stage in phase}
            inventory.plan.found |= {name: [None] * len(column) for name, column in stored.items()}
            folders, rows = {name: scratch / name for name in stored}, inventory.rows(phase)
            inventory.plan.found |= stored
            tasks = [
                Task(phase, folders, "cpu", rows[start : start + SHARD_SIZE])
                for start in range(0, len(rows), SHARD_SIZE)
            ]
            seconds[", ".join(stored)] = sum(worker.imap(timed_task, tasks))
    return seconds


def loader(work: Path) -> dict[str, float]:
    """Open the variant, and read every image's features and captions in random order."""
    started = time.perf_counter()
    variant = Variant(work)
    opened, memory = time.perf_counter(), psutil.Process().memory_info().rss
    for item in random.Random(0).sample(variant.items, len(variant.items)):
        variant.features(item), variant.captions(item)
    return {
        "open_seconds": opened - started,
        "read_seconds": time.perf_counter() - opened,
        "growth_while_reading_mb": (psutil.Process().memory_info().rss - memory) / 1e6,
    }


def measure(images: int, folder: Path, model: Path, options: argparse.Namespace) -> dict[str, Any]:
    work = synthetic.write_data(folder, images, tokens=TOKENS, visual=False, pixels=True)
    manifest = work / "manifest.yaml"  # Training FastText is a one-time cost, not a stage.
    manifest.write_text(manifest.read_text().replace("fasttext: null", f"fasttext: {model}"))
    result: dict[str, Any] = {
        "images": images,
        "prepare": timed_prepare(work),
        "unchanged": timed_prepare(work),
    }
    if images in options.tar:
        packed = with_tar_shards(work)
        result |= {"tar": timed_prepare(packed), "tar_unchanged": timed_prepare(packed)}
        result["tar_against_folder"] = result["tar"]["cpu_seconds"] / result["prepare"]["cpu_seconds"]
    if not options.prepare_only:
        result |= {"loader": loader(work), "stage_seconds": (stages := stage_seconds(work, folder / "again"))}
        result["stage_images_per_second"] = images / sum(stages.values())
    print(json.dumps(result), file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[3000, 30000])
    parser.add_argument(
        "--tar", type=int, nargs="*", default=[30000], help="sizes to prepare from tar shards too"
    )
    parser.add_argument(
        "--prepare-only", action="store_true", help="leave out the single stages and the loader"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    quads = np.array(synthetic.slanted_words(random.Random(0), 80))
    times = repeat(lambda: relations(quads, synthetic.WIDTH, synthetic.HEIGHT), number=1, repeat=50)
    with tempfile.TemporaryDirectory() as name:
        probe = synthetic.make_work(Path(name, "probe"), PROBE_IMAGES, tokens=TOKENS)
        size = sum(path.stat().st_size for path in probe.glob("store/*/*.h5"))
        model = next(probe.glob("store/*/*.bin"))
        sizes = [measure(images, Path(name, str(images)), model, options) for images in options.images]
    small, large = sizes[0], sizes[-1]
    result = {
        "relations_80_ms": 1000 * float(np.median(times)),
        "mb_per_image": size / PROBE_IMAGES / 1e6,
        "sizes": sizes,
        "ratios": {
            "images": large["images"] / small["images"],
            "prepare": large["prepare"]["cpu_seconds"] / small["prepare"]["cpu_seconds"],
            "worker_memory": large["prepare"]["worker_mb"] / small["prepare"]["worker_mb"],
        },
    }
    if not options.prepare_only:
        result["ratios"]["loader"] = large["loader"]["read_seconds"] / small["loader"]["read_seconds"]
    rounded = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 3))
    print(json.dumps(result) if options.json else json.dumps(rounded, indent=2))


if __name__ == "__main__":
    main()
