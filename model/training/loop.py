"""The training loop. All randomness is drawn from (seed, epoch, step, rank), so a resumed run repeats it."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lstmr.manifests.errors import LstmrError, counted
from lstmr.model.lstm_r.loading import Batch, Loader
from lstmr.model.lstm_r.whitening import Whitening
from lstmr.model.metrics.cider import CiderD
from lstmr.model.run import CHECKPOINT, LOG, WEIGHTS, Run, intact, read_tensors, write_tensors
from lstmr.model.training.distributed import Ranks
from lstmr.model.training.optimiser import Optimiser
from lstmr.model.writing import plain
from lstmr.pipeline.files import replacing
from lstmr.pipeline.progress import shown
from lstmr.pipeline.records import Item

log = logging.getLogger(__name__)

Entry = dict[str, Any]  # One line of the log.


@dataclass
class Progress:
    log: list[Entry] = field(default_factory=list)  # The finished epochs.
    step: int = 0  # Within the current epoch, as are the following.
    loss: float = 0.0
    seconds: float = 0.0


class Trainer:
    def __init__(self, run: Run, loader: Loader, validation: list[Item], ranks: Ranks) -> None:
        self.run, self.loader, self.validation, self.ranks = run, loader, validation, ranks
        self.network, self.settings = run.network, run.settings
        if isinstance(run.network.whitening, Whitening):
            run.network.whitening.fit(loader.word_vectors())
        self.optimiser = Optimiser(run.network, run.settings)
        self.progress = Progress()
        self.judge = CiderD(
            {str(item.id): [text for text in item.captions if text.strip()] for item in validation}
        )

    def fit(self, after_epoch: Callable[[Entry], None]) -> Entry:
        """Train to the last epoch, and return the entry of the one whose weights are kept."""
        while len(self.progress.log) < self.settings.epochs:
            entry = self.train_epoch(len(self.progress.log))
            started = time.perf_counter()
            with self.optimiser.averaged():
                entry["CIDEr-D"] = self.validate()
                entry["seconds"] = round(entry["seconds"] + time.perf_counter() - started, 2)
                self.progress = Progress([*self.progress.log, entry])
                if self.ranks.first and self.kept() is entry:
                    write_tensors(
                        self.run.folder / WEIGHTS, self.network.state_dict(), {"epoch": entry["epoch"]}
                    )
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
        settings, progress, seed = self.settings, self.progress, self.run.description["seed"]
        rate = settings.learning_rate * settings.decay ** (epoch // settings.decay_every)
        plans = self.loader.plan(seed, epoch)
        seeds = (
            np.random.default_rng([seed, epoch, self.ranks.rank, 1]).integers(2**62, size=len(plans)).tolist()
        )
        remaining = list(zip(map(self.ranks.share, plans), seeds, strict=True))[progress.step :]
        batches = self.loader.stream(remaining)
        if self.ranks.first:
            batches = shown(batches, f"Epoch {epoch + 1}", len(remaining))

        total = torch.tensor(progress.loss, dtype=torch.float64, device=self.run.device)
        saved = time.perf_counter()
        started = saved - progress.seconds
        for batch in batches:
            self.seed(seeds[progress.step])
            total += self.train_step(batch, rate)
            progress.step += 1
            if time.perf_counter() - saved >= settings.checkpoint_seconds:
                progress.loss, progress.seconds = total.item(), time.perf_counter() - started
                self.check_finite(progress.loss)
                self.save()
                saved = time.perf_counter()
        loss = total.item() / len(plans)
        self.check_finite(loss)
        return {
            "epoch": epoch + 1,
            "loss": loss,
            "objective": settings.loss,
            "learning_rate": rate,
            "seconds": time.perf_counter() - started,
        }

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.run.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def train_step(self, batch: Batch | None, rate: float) -> Tensor:
        """One update. A rank has no batch when there are more ranks than images in it."""
        self.network.train()
        positions = torch.full((), len(batch.steps.image) if batch else 0, device=self.run.device)
        self.ranks.add_up([positions])
        loss = torch.zeros((), device=self.run.device)
        if batch:
            with self.run.autocast():
                loss = self.network.losses(self.network(*batch), batch.steps).sum() / positions
            loss.backward()
            loss = loss.detach()
        gradients = self.optimiser.take_gradients()
        self.ranks.add_up([loss, *gradients])
        self.optimiser.step(gradients, rate)
        return loss

    def validate(self) -> float | None:
        if not self.validation:
            return None
        items = self.ranks.share(self.validation)
        captions = self.run.caption(map(self.loader.variant.features, items), consensus=False)
        own = {str(item.id): plain(words) for item, words in zip(items, captions, strict=True)}
        return self.judge.mean({key: text for part in self.ranks.gather(own) for key, text in part.items()})

    def check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise LstmrError(
                f"The loss became {loss} in epoch {len(self.progress.log) + 1}. Lower learning_rate, and "
                "check the features with `lstmr verify`."
            )

    def save(self) -> None:
        if not self.ranks.first:
            return
        write_tensors(self.run.folder / CHECKPOINT, self.optimiser.state(), asdict(self.progress))
        with replacing(self.run.folder / LOG) as temporary:
            temporary.write_text("".join(json.dumps(entry) + "\n" for entry in self.progress.log))

    def restore(self) -> None:
        path = self.run.folder / CHECKPOINT
        if path.exists():
            with intact(self.run.folder):
                tensors, progress = read_tensors(path)
                for name, tensor in self.optimiser.state().items():
                    tensor.copy_(tensors[name])
                self.progress = Progress(**progress)
            done = counted(len(self.progress.log), "epoch"), counted(self.progress.step, "step")
            log.info("Resuming after %s and %s.", *done)
            self.ranks.gather(None)  # Every rank has read the checkpoint before the first replaces it.
            self.save()  # A kill may have come between the checkpoint and the log.
