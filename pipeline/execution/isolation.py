"""What `prepare` and `caption` share on a worker: one loaded model, and failures that cost one image."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from lstmr.manifests.errors import InputError, LstmrError
from lstmr.pipeline.engines.devices import check_gpu_survived
from lstmr.pipeline.readers.sources import remote
from lstmr.pipeline.readers.sources.files import without_secrets

GPU_BATCH = 8
T = TypeVar("T")
R = TypeVar("R")

one_at_a_time = threading.RLock()  # Engines are not thread-safe; they use the worker's threads themselves.
_loaded: dict[Hashable, Any] = {}
_job = ""


def loaded_once(key: Hashable, load: Callable[[], T]) -> T:
    """A process keeps one model, for as long as tasks ask for it."""
    with one_at_a_time:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load()
        return _loaded[key]


def unload() -> None:
    _loaded.clear()


def enter_job(job: str) -> None:
    """A worker may outlive a job, and remote files may change before the next."""
    global _job
    if job != _job:
        _job = job
        remote.forget()


def failing_alone(
    function: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T], place: Callable[[T], str]
) -> list[R | InputError]:
    """Its result for each item. Whatever it raises becomes the result of the item that causes it."""
    try:
        return [result for _, result in zip(items, function(items) if items else (), strict=True)]
    except Exception as error:
        check_gpu_survived()
        if len(items) == 1:
            cause = str(error) if isinstance(error, LstmrError) else f"{type(error).__name__}: {error}"
            name = place(items[0])
            return [InputError(without_secrets(cause if name in cause else f"{name}: {cause}"))]
    return [result for item in items for result in failing_alone(function, [item], place)]
