import json

from lstmr.model.run import LOG, WEIGHTS, read_tensors

TINY = ("hidden_size=16", "attention_size=8", "min_epoch_steps=2", "epochs=2", "max_words=9")


def setting(*overrides):
    return [part for override in (*TINY, *overrides) for part in ("--set", override)]


def weights(folder):
    return read_tensors(folder / WEIGHTS)[0]


def log_of(folder, *keys):
    return [[json.loads(line)[key] for key in keys] for line in (folder / LOG).read_text().splitlines()]
