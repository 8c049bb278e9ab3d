"""FastText: a pretrained model, or a small one trained on the data set."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from lstmr.manifests.errors import InputError
from lstmr.pipeline.files import hash_file, publish, temporary_path
from lstmr.pipeline.text import normalise

# One thread makes training deterministic; minCount=1 lets a corpus of a few lines train.
LOCAL_SETTINGS = {"model": "skipgram", "dim": 300, "bucket": 20_000, "epoch": 5, "minCount": 1, "thread": 1}
MOST_LINES = 20_000  # Keeps that one thread to about half a minute.
MAGIC = (793712314).to_bytes(4, "little")
REMEMBERED_WORDS = 100_000


class WordVectors:
    """Cheap to pickle until it is loaded, like an engine."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._vectors: dict[str, np.ndarray] = {}

    def fetch(self, device: str) -> None:
        """Nothing to fetch: the file is there."""

    def load(self, device: str, threads: int) -> None:
        import fasttext

        try:
            self._model: Any = fasttext.load_model(str(self.path))
        except (ValueError, RuntimeError, MemoryError) as error:
            raise InputError(f"{self.path} cannot be loaded as a FastText model: {error}") from None

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(n, dim) float16. A text of several words gets their mean."""
        if len(self._vectors) > REMEMBERED_WORDS:
            self._vectors.clear()
        for text in texts:
            if text not in self._vectors:
                first, *others = (normalise(word) or word for word in text.split() or [text])
                vector = self._model.get_word_vector(first)
                if others:
                    vector = _unit(vector) + sum(_unit(self._model.get_word_vector(word)) for word in others)
                self._vectors[text] = _unit(vector).astype(np.float16)
        rows = np.array([self._vectors[text] for text in texts], np.float16)
        return rows.reshape(len(texts), self._model.get_dimension())


def _unit(vector: np.ndarray) -> np.ndarray:
    # Builds of the library differ in whether they normalise.
    return vector / max(float(vector @ vector) ** 0.5, 1e-12)


def pretrained_model(source: str, base: Path) -> Path:
    """The file behind a path or a Hugging Face repository."""
    path = base / Path(source).expanduser()
    if not path.is_file():
        if source.endswith((".bin", ".vec", ".gz", ".zip")) or source.count("/") != 1:
            raise InputError(
                f"The FastText model {path} does not exist. Correct `fasttext` in manifest.yaml."
            )
        path = _download(source)
    with path.open("rb") as file:
        if file.read(4) != MAGIC:
            raise InputError(
                f"{path} is not a FastText .bin model. Unpack archives; .vec files lack subwords."
            )
    return path


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, "model.bin")
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, "model.bin"))
    except Exception as error:  # The client's errors have no common base.
        raise InputError(
            f"Cannot download model.bin from the Hugging Face repository {repository} "
            f"({type(error).__name__}). Check the name, or set `fasttext` in manifest.yaml to a .bin file."
        ) from None


def corpus_lines(texts: Iterable[str]) -> list[str]:
    lines = (" ".join(filter(None, map(normalise, text.split()))) for text in texts)
    # Neither the sample nor its order may depend on the order of the images.
    sample = sorted(filter(None, lines), key=lambda line: (crc32(ascii(line).encode()), line))[:MOST_LINES]
    return sorted(sample, key=lambda line: line[::-1])


def train_local_model(lines: Sequence[str], folder: Path) -> None:
    import fasttext

    corpus, model_file = temporary_path(folder), temporary_path(folder)
    try:
        corpus.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
        model = fasttext.train_unsupervised(str(corpus), verbose=0, **LOCAL_SETTINGS)
        model.save_model(str(model_file))
        # The library does not notice a failed write.
        matrices = model.get_input_matrix().nbytes + model.get_output_matrix().nbytes
        with model_file.open("rb") as file:
            file.seek(max(0, model_file.stat().st_size - 4 * model.get_dimension()))
            ends_right = file.read() == model.get_output_matrix()[-1].tobytes()
        if model_file.stat().st_size < matrices or not ends_right:
            raise OSError(f"No space left for the FastText model in {folder}")
        publish(model_file, folder / f"model-{hash_file(model_file)}.bin")
    finally:
        corpus.unlink(missing_ok=True)
        model_file.unlink(missing_ok=True)
