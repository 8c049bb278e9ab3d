import io
import re
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from lstmr.manifests.schema import Manifest
from lstmr.pipeline.readers.dataset import read_dataset


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, with range requests and a log of the bytes that it sends."""

    def send_header(self, name, value):
        if name != "Last-Modified" or self.server.times:
            super().send_header(name, value)

    def send_head(self):
        self.server.requests.append((self.command, self.path, time.monotonic()))
        if self.server.failures and (status := self.server.failures.pop(0)):
            if status != "reset":
                self.send_response(status)
                self.send_header("Retry-After", "2" if status == 429 else "0")
                self.end_headers()
            return None
        path = Path(self.translate_path(self.path))
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and self.server.ranges and path.is_file()):
            return super().send_head()
        part = path.read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return io.BytesIO(part)

    def translate_path(self, path):
        return super().translate_path(re.sub("^http://[^/]*", "", path))  # So that it can serve as a proxy.

    def list_directory(self, path):
        return super().list_directory(path) if self.server.listings else self.send_error(403)

    def copyfile(self, source, outputfile):
        self.server.sent.append((self.path, len(content := source.read())))
        outputfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves tmp_path on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.url, server.sent = f"http://127.0.0.1:{server.server_port}", []
        server.ranges = server.listings = server.times = True
        server.requests, server.failures = [], []  # Failures are the next answers' statuses.
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def read(tmp_path, warnings):
    def read(images=(), captions=(), **fields):
        images, captions = ([str(each)] if each else [] for each in (images, captions))
        data = {
            "captions": {"files": {"all": captions}, **fields},
            "images": {"folders": {"all": images} if images else {}},
        }
        return read_dataset(Manifest.parse(data, "manifest"), tmp_path / "work", remember=True)

    return read
