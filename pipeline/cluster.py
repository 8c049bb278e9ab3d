"""Starting a local Dask cluster, or checking somebody else's."""

import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from lstmr.manifests.errors import InputError
from lstmr.pipeline.files import TEMPORARY
from lstmr.version import __version__

log = logging.getLogger(__name__)
WORKER_BYTES = 2_500_000_000
CONNECT_SECONDS = 10
LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # The runner finds the image at fault itself.
    "distributed.scheduler.worker-ttl": None,  # Engines hold the interpreter lock for long.
    "distributed.worker.profile.enabled": False,
    # Dask's default makes the allocator return every large array to the system, which slows engines.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def default_workers(device: str) -> int:
    return 1 if device == "cuda" else max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    threads = max(1, CPU_COUNT // workers)
    limits = {
        f"distributed.nanny.pre-spawn-environ.{library}_NUM_THREADS": threads
        for library in ("OMP", "MKL", "OPENBLAS")
    }
    with ExitStack() as stack:
        stack.enter_context(_sheltered_process())
        stack.enter_context(dask.config.set(LOCAL_CONFIG | limits))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            local_directory=stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
        )
        stack.enter_context(cluster)
        stack.callback(_stop_workers, cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


def _stop_workers(cluster: LocalCluster) -> None:
    """Workers hold nothing that is not on disk, and a polite close would wait for their tasks."""
    for nanny in cluster.workers.values():
        nanny.process.on_exit = lambda _: None  # Or it would start another.
        with suppress(psutil.Error):
            if nanny.pid:
                worker = psutil.Process(nanny.pid)
                for process in (*worker.children(recursive=True), worker):
                    process.kill()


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
def remote_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            log.info(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        yield client


class Admission:
    """Checks each worker once: at the start, or when it has joined later."""

    def __init__(self, client: Client, work: Path, image: str | None) -> None:
        self._client, self._image = client, image
        self._marker = work / "cache" / f".{uuid.uuid4().hex}{TEMPORARY}"
        self._admitted: set[str] = set()

    def workers(self) -> dict[str, int]:
        """The thread count of each worker, by address."""
        present = self._client.nthreads()
        if new := [address for address in present if address not in self._admitted]:
            self._check(new)
        return {address: threads for address, threads in present.items() if address in self._admitted}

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
            answers = self._client.run(
                probe, str(self._marker), self._image, __version__, workers=addresses, on_error="return"
            )
        finally:
            self._marker.unlink()
        for address, answer in answers.items():
            if answer == "":
                self._admitted.add(address)
            elif not isinstance(answer, OSError):  # That one has just died.
                raise InputError(f"The worker {address} {answer}.")
