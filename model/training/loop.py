"""The training loop. All randomness is drawn from (seed, epoch, step, rank), so a resumed run repeats it."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from lstmr.manifests.errors import InputError, LstmrError, counted
from lstmr.model.family import to_device
from lstmr.model.metrics.cider import CiderD
from lstmr.model.run import (
    CHECKPOINT,
    LOG,
    WEIGHTS,
    Run,
    intact,
    learnt_state,
    read_description,
    read_log,
    read_tensors,
    write_tensors,
)
from lstmr.model.training import checkpoint
from lstmr.model.training.averaging import MovingAverage
from lstmr.model.training.checkpoint import Entry, Progress
from lstmr.model.training.data import Step, TrainingSet
from lstmr.model.training.distributed import ProcessGroup
from lstmr.pipeline.files import replacing
from lstmr.pipeline.progress import shown
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self, run: Run, data: TrainingSet, validation: list[Item], group: ProcessGroup, workers: int = 0
    ) -> None:
        self.run, self.data, self.validation, self.group = run, data, validation, group
        self.settings, self.folder = run.family.settings, run.folder or Path()
        self.model = group.wrap(run.network)
        self.weights = list(checkpoint.trainable(run.network).values())
        self.adam = torch.optim.Adam(self.weights, self.settings.learning_rate, fused=True)
        self.average = MovingAverage(self.weights, self.settings.average) if self.settings.average else None
        self.progress = Progress()
        self.kept_captions: list[str] = []  # For the validation images, from the weights that are kept.
        self.steps: list[Step] = []  # The loader's sampler: what is left of the epoch.
        self.loader = DataLoader(
            data,
            batch_size=None,
            sampler=self.steps,
            num_workers=workers,
            persistent_workers=workers > 0,  # They keep their caches.
            pin_memory=run.device.type == "cuda",
        )
        self.cider = CiderD({str(item.id): list(filter(str.strip, item.captions)) for item in validation})

    def fit(self, after_epoch: Callable[[Entry], None]) -> Entry:
        """Train to the last epoch, and return the entry of the one whose weights are kept."""
        while len(self.progress.log) < self.settings.epochs:
            entry = self.train_epoch(len(self.progress.log))
            started = time.perf_counter()
            with self.average.applied() if self.average else nullcontext():
                captions = self.caption_validation()
                entry["CIDEr-D"] = self.cider.mean(captions) if captions else None
                entry["seconds"] = round(entry["seconds"] + time.perf_counter() - started, 2)
                self.progress = Progress([*self.progress.log, entry])
                if self.group.is_main and self.kept() is entry:
                    write_tensors(
                        self.folder / WEIGHTS, learnt_state(self.run.network), {"epoch": entry["epoch"]}
                    )
                    self.run.family.export(self.run.network, self.folder)
                    self.kept_captions = list(captions.values())
            self.save()
            after_epoch(entry)
        return self.kept()

    def kept(self) -> Entry:
        entries = self.progress.log
        if self.settings.keep == "last":
            return entries[-1]
        # The later epoch wins a tie. With one validation image, CIDEr-D is always 0.
        return max(entries, key=lambda entry: (entry["CIDEr-D"] or 0, entry["epoch"]))

    def train_epoch(self, epoch: int) -> Entry:
        settings, progress, group = self.settings, self.progress, self.group
        rate = settings.learning_rate * settings.decay ** (epoch // settings.decay_every)
        self.adam.param_groups[0]["lr"] = rate
        steps = self.data.plan(self.run.description["seed"], epoch, group.rank, group.world_size)
        batches = self.batches(steps[progress.step :])
        if group.is_main:
            batches = shown(batches, f"Epoch {epoch + 1}", len(steps) - progress.step)

        total = torch.tensor(progress.loss, device=self.run.device)
        saved = time.perf_counter()
        started = saved - progress.seconds
        for step, batch in batches:
            total += self.train_step(step, batch)
            progress.step += 1
            if time.perf_counter() - saved >= settings.checkpoint_seconds:
                progress.loss, progress.seconds = self.check_finite(total), time.perf_counter() - started
                self.save()
                saved = time.perf_counter()
        return {
            "epoch": epoch + 1,
            "loss": self.check_finite(total) / len(steps),
            "objective": self.run.family.objective,
            "learning_rate": rate,
            "seconds": time.perf_counter() - started,
        }

    def batches(self, steps: Sequence[Step]) -> Iterator[tuple[Step, Any]]:
        self.steps[:] = steps
        for step, batch in zip(steps, self.loader, strict=True):
            yield step, to_device(batch, self.run.device)

    def train_step(self, step: Step, batch: Any) -> Tensor:
        """One update. The loss is the mean over the words of all processes, however they are divided."""
        torch.default_generator.manual_seed(step.seed)  # torch.manual_seed is too slow for every step.
        if self.run.device.type == "cuda":
            torch.cuda.manual_seed(step.seed)
        self.model.train()
        with self.run.autocast():
            losses = self.run.family.losses(self.model, batch).float()
        if step.idle:
            losses = losses[:0]
        loss = losses.sum() / self.group.sum(losses.new_full((), len(losses)))
        (loss * self.group.world_size).backward()  # DistributedDataParallel takes the mean of the gradients.
        nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm, foreach=True)
        self.adam.step()
        self.adam.zero_grad()
        if self.average:
            self.average.update()
        return self.group.sum(loss.detach())

    def caption_validation(self) -> dict[str, str]:
        items = self.validation[self.group.rank :: self.group.world_size]
        sentences = self.run.caption(map(self.data.inputs.sample, items), greedy=True)
        own = {str(item.id): sentence.plain for item, sentence in zip(items, sentences, strict=True)}
        return {key: text for part in self.group.gather(own) for key, text in part.items()}

    def check_finite(self, total: Tensor) -> float:
        if not math.isfinite(loss := total.item()):
            raise LstmrError(
                f"The loss became {loss} in epoch {len(self.progress.log) + 1}. Lower learning_rate, and "
                "check the features with `lstmr verify`."
            )
        return loss

    def save(self) -> None:
        if self.group.is_main:
            checkpoint.save(
                self.folder / CHECKPOINT, self.run.network, self.adam, self.average, self.progress
            )
            with replacing(self.folder / LOG) as temporary:
                temporary.write_text("".join(json.dumps(entry) + "\n" for entry in self.progress.log))

    def restore(self) -> None:
        network = self.run.network
        if (path := self.folder / CHECKPOINT).exists():
            with intact(self.folder):
                self.progress = checkpoint.restore(path, self.run, self.adam, self.average)
        elif entries := read_log(self.folder):
            weights, notes = read_tensors(self.folder / WEIGHTS)
            log.warning(
                f"This run has no checkpoint, so it goes on from its weights of epoch {notes['epoch']} "
                "with a new optimiser."
            )
            with intact(self.folder):
                network.load_state_dict(network.state_dict() | self.run.migrated(weights))
            if self.average:
                self.average = MovingAverage(self.weights, self.settings.average)
            self.progress = Progress(entries)
        elif (self.folder / WEIGHTS).exists() and read_description(self.folder)["result"]:
            raise InputError(
                f"{self.folder} has neither {CHECKPOINT} nor {LOG}. Start another run from it with --from."
            )
        else:
            return
        done = counted(len(self.progress.log), "epoch"), counted(self.progress.step, "step")
        log.info("Resuming after %s and %s.", *done)
        self.group.gather(None)  # Every process has read the checkpoint before the main one replaces it.
        self.save()  # A kill may have come between the checkpoint and the log.
