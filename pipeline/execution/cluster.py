"""Starting a local Dask cluster, or checking somebody else's."""

import asyncio
import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, Protocol

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny, Status
from distributed.system import MEMORY_LIMIT

from lstmr.manifests.errors import InputError, LstmrError
from lstmr.pipeline.files import TEMPORARY
from lstmr.version import __version__

log = logging.getLogger(__name__)
WORKER_BYTES = 2_500_000_000
CONNECT_SECONDS = 10
MOST_STARTS = 10
QUIET_ON_LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": logging.CRITICAL,
}
LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # The runner finds the image at fault itself.
    "distributed.scheduler.worker-ttl": None,  # Engines hold the interpreter lock for long.
    "distributed.worker.profile.enabled": False,
    # Dask's default makes the allocator return every large array to the system, which slows engines.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def default_workers(device: str) -> int:
    return 1 if device == "cuda" else max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))


class Pool(Protocol):
    client: Client

    def size(self) -> int:
        """How many workers can take tasks. Asked often, so it is also where the pool looks after them."""


@contextmanager
def local_pool(workers: int) -> Iterator[Pool]:
    threads = max(1, CPU_COUNT // workers)
    limits = {
        f"distributed.nanny.pre-spawn-environ.{library}_NUM_THREADS": threads
        for library in ("OMP", "MKL", "OPENBLAS")
    }
    with (
        _sheltered_process(),
        dask.config.set(LOCAL_CONFIG | limits),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **QUIET_ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pool = _LocalPool(client, workers, nthreads=threads, memory_limit=None, local_directory=scratch)
        try:
            yield pool
        finally:
            client.sync(pool.stop)


class _LocalPool:
    """A nanny restarts a worker that dies, but gives up on one that dies while starting. This replaces it."""

    def __init__(self, client: Client, workers: int, **options: Any) -> None:
        self.client, self._wanted, self._options = client, workers, options
        self._nannies: list[Nanny] = []
        self._started = 0

    def size(self) -> int:
        self._nannies = [each for each in self._nannies if each.status not in (Status.closed, Status.failed)]
        if len(self._nannies) < self._wanted:
            if self._started >= MOST_STARTS * self._wanted:
                raise LstmrError("Workers keep dying as they start. Try fewer --workers.")
            self.client.sync(self._start)
        return self._wanted

    async def _start(self) -> None:
        lacking, address = self._wanted - len(self._nannies), self.client.scheduler.address
        new = [Nanny(address, **self._options, **QUIET_ON_LOOPBACK) for _ in range(lacking)]
        self._nannies += new
        self._started += lacking
        await asyncio.gather(*(nanny.start() for nanny in new), return_exceptions=True)

    async def stop(self) -> None:
        """Workers hold nothing that is not on disk, and a polite close would wait for their tasks."""
        for nanny in self._nannies:
            if nanny.process and nanny.pid:
                nanny.process.on_exit = lambda _: None  # Or it would start another.
                with suppress(psutil.Error):
                    worker = psutil.Process(nanny.pid)
                    for process in (*worker.children(recursive=True), worker):
                        process.kill()
        await asyncio.gather(*(nanny.close() for nanny in self._nannies), return_exceptions=True)


@contextmanager
def _sheltered_process() -> Iterator[None]:
    """Keep Dask from changing the environment, and from running the calling script again in each worker."""
    environment, main = dict(os.environ), sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def remote_pool(address: str, work: Path, image: str | None) -> Iterator[Pool]:
    """Its workers must be able to write in `work`, and to read `image`."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            log.info(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        yield _RemotePool(client, work, image)


class _RemotePool:
    """Checks each worker once: at the start, or when it has joined later."""

    def __init__(self, client: Client, work: Path, image: str | None) -> None:
        self.client, self._image = client, image
        self._marker = work / "cache" / f".{uuid.uuid4().hex}{TEMPORARY}"
        self._admitted: set[str] = set()

    def size(self) -> int:
        present = self.client.nthreads()
        if new := [address for address in present if address not in self._admitted]:
            self._check(new)
        return len(self._admitted.intersection(present))

    def _check(self, addresses: list[str]) -> None:
        # Nested, so that it travels as code and runs on a worker without lstmr.
        def probe(marker: str, image: str | None, version: str) -> str:
            import os

            try:
                from lstmr.version import __version__ as theirs
            except ImportError:
                return "has no lstmr. Install it there"
            if theirs != version:
                return f"has lstmr {theirs}, and this is {version}. Install the same version there"
            if not os.access(marker, os.W_OK):
                return f"cannot see or write {marker.rsplit('/', 2)[0]}. WORK needs a shared file system"
            if image and not os.access(image, os.R_OK):
                return f"cannot read {image}. The images need a shared file system"
            return ""

        self._marker.parent.mkdir(exist_ok=True)
        self._marker.touch()
        try:
            answers = self.client.run(
                probe, str(self._marker), self._image, __version__, workers=addresses, on_error="return"
            )
        finally:
            self._marker.unlink()
        for address, answer in answers.items():
            if answer == "":
                self._admitted.add(address)
            elif not isinstance(answer, OSError):  # That one has just died.
                raise InputError(f"The worker {address} {answer}.")
