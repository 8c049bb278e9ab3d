"""One optimiser step of the paper preset, beside the literal equations and an M4C-Captioner-sized encoder.

python -m benchmarks.train [--json]
"""

import json
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.synthetic import make_work
from lstmr.manifests.settings import load_settings
from lstmr.model.lstm_r import packed
from lstmr.model.lstm_r.lexicon import Lexicon
from lstmr.model.lstm_r.loading import Loader, Plan, captions_of
from lstmr.model.run import Run
from lstmr.model.training.distributed import Ranks
from lstmr.model.training.loop import Trainer
from lstmr.model.training.tuning import tuned_cpu
from lstmr.pipeline.features.vocabulary import END, Vocabulary
from lstmr.pipeline.prepared.variant import Variant
from lstmr.pipeline.records import MAX_TOKENS
from tests.model.lstm_r import literal

VOCABULARY = 6736
WARM_UP = 2

Baselines = dict[str, Callable[[], None]]


def make_trainer(variant: Variant, *overrides: str) -> Trainer:
    settings, items = load_settings("paper", overrides), variant.split("train")
    # So few images have no word 11 times, so the vocabulary is filled to TextCaps's size by hand.
    captions = [caption for item in items for caption in captions_of(variant, item, settings)]
    spare = [f"<{number}>" for number in range(VOCABULARY)]
    common = Vocabulary.build([[word for word in each if word.type == "common"] for each in captions], 0)
    lexicon = Lexicon((common.words + spare)[:VOCABULARY])
    description = {
        "settings": settings.model_dump(),
        "variant": variant.name,
        "layout": asdict(variant.layout),
    }
    run = Run(Path(), description, lexicon, torch.device("cpu"))
    return Trainer(run, Loader(run, variant, items), [], Ranks(run.device))


def seconds_of(action: Callable[[], object], repeats: int = 1) -> float:
    return statistics.median(timeit.repeat(action, number=1, repeat=repeats))


def time_steps(trainer: Trainer, plans: list[Plan]) -> tuple[float, float]:
    """Mean seconds a step, reading included, and the share of them spent waiting for a batch."""
    ticks, waits = [time.perf_counter()], []
    for batch in trainer.loader.stream((plan, 0) for plan in plans):
        waits.append(time.perf_counter() - ticks[-1])
        trainer.train_step(batch, trainer.settings.learning_rate)
        ticks.append(time.perf_counter())
    seconds = ticks[-1] - ticks[WARM_UP]
    return seconds / (len(plans) - WARM_UP), sum(waits[WARM_UP:]) / seconds


def flops_of(action: Callable[[], object]) -> int:
    """Of the matrix products that really run, so work that was saved does not count."""
    # The counter sees only torch's products.
    with patch.object(packed, "cpu_suits", lambda: False), FlopCounterMode(display=False) as counter:
        action()
    return counter.get_total_flops()


def literal_step(trainer: Trainer, plan: Plan) -> Callable[[], None]:
    """One row a caption, padded to 80 tokens and to the longest caption. Reading is not timed."""
    loader, images, captions = trainer.loader, [], []
    for image, own in plan:
        images += [loader.variant.features(loader.items[image])] * len(own)
        captions += captions_of(loader.variant, loader.items[image], trainer.settings)[own.start : own.stop]
    batch = literal.pad(images, captions, trainer.run.lexicon.vocabulary, MAX_TOKENS)
    adam = torch.optim.Adam(trainer.network.parameters(), trainer.settings.learning_rate)

    def step() -> None:
        literal.scores_and_loss(trainer.network, batch)[2].backward()
        nn.utils.clip_grad_norm_(trainer.network.parameters(), trainer.settings.clip_norm)
        adam.step()
        adam.zero_grad()

    return step


def encoder_step() -> Callable[[], None]:
    """Forward and backward through 4 BERT layers, for 50 captions of 180 positions. No dropout, no update."""
    layers = (nn.TransformerEncoderLayer(768, 12, 3072, 0.0, "gelu", batch_first=True) for _ in range(4))
    encoder, inputs = nn.Sequential(*layers), torch.randn(50, 180, 768)
    return lambda: encoder(inputs).square().mean().backward()


def measure_round(trainer: Trainer, plans: list[Plan], baselines: Baselines) -> dict[str, float]:
    square = torch.randn(2048, 2048)
    product = partial(torch.mm, square, square, out=torch.empty_like(square))
    before = seconds_of(product, 5)
    seconds, waiting = time_steps(trainer, plans)
    rate = 2 * 2048**3 / statistics.mean([before, seconds_of(product, 5)])
    result = {"seconds_per_step": seconds, "share_waiting_for_data": waiting}
    for name, step in baselines.items():
        result[f"{name}_seconds_per_step"] = baseline = seconds_of(step)
        result[f"speedup_over_{name}"] = baseline / seconds
    steps = (partial(trainer.train_step, trainer.loader.batch(plan), 0) for plan in plans[WARM_UP:])
    flops = statistics.mean(map(flops_of, steps))
    return result | {
        "gflop_per_step": flops / 1e9,
        "machine_gflop_per_second": rate / 1e9,
        "share_of_matrix_product_rate": flops / seconds / rate,
    }


def measure(work: Path, steps: int, rounds: int, with_baselines: bool) -> dict[str, Any]:
    """Medians over rounds that each time everything, since a shared machine's speed drifts."""
    variant = Variant(work)
    trainer = make_trainer(variant)
    plans, size = trainer.loader.plan(seed=0, epoch=0), WARM_UP + steps
    baselines = (
        {"m4c_encoder": encoder_step(), "literal": literal_step(trainer, plans[WARM_UP])}
        if with_baselines
        else {}
    )
    # This also warms the baselines up.
    baseline_flops = {f"{name}_gflop_per_step": flops_of(step) / 1e9 for name, step in baselines.items()}
    results = [measure_round(trainer, plans[each * size :][:size], baselines) for each in range(rounds)]
    independent = make_trainer(variant, "independent_captions=true")
    trainer.network.word_scores.bias.data[END] = -1e3  # Every caption runs to the full 20 words.
    decoding = seconds_of(lambda: trainer.run.caption(map(variant.features, variant.items[:50])), 3)
    return {name: statistics.median(each[name] for each in results) for name in results[0]} | {
        **baseline_flops,
        "threads": torch.get_num_threads(),
        "independent_seconds_per_step": time_steps(independent, independent.loader.plan(0, 0)[:7])[0],
        "images_decoded_per_second": 50 / decoding,
        "rounds": results,
    }


@click.command(help=__doc__)
@click.option("--steps", type=click.IntRange(min=1), default=10, show_default=True, help="Of each round.")
@click.option("--rounds", type=click.IntRange(min=1), default=5, show_default=True)
@click.option("--baselines/--no-baselines", default=True)
@click.option("--json", "as_json", is_flag=True)
def main(steps: int, rounds: int, baselines: bool, as_json: bool) -> None:
    with tuned_cpu(), tempfile.TemporaryDirectory() as folder:
        # Each image is timed once, so no batch comes from the loader's cache.
        work = make_work(Path(folder), max(10 * rounds * (WARM_UP + steps), 70))
        result = measure(work, steps, rounds, baselines)
    lines = (f"{name.replace('_', ' '):32}{value:8.3f}" for name, value in result.items() if name != "rounds")
    click.echo(json.dumps(result) if as_json else "\n".join(lines))


if __name__ == "__main__":
    main()
