import os
import socket

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from lstmr.pipeline.readers.sources import remote, stores
from lstmr.pipeline.readers.sources.files import open_file, without_secrets
from tests.pipeline.readers.sources.packing import pack, picture, samples


@pytest.mark.parametrize("failure", [429, 503, "reset"])
def test_a_passing_failure_is_tried_again_after_the_time_that_the_server_asks(tmp_path, server, failure):
    pack(tmp_path, {"a.png": picture("a")})
    server.failures += [failure] * (2 if failure == "reset" else 1)
    assert open_file(f"{server.url}/a.png").read() == picture("a")
    assert {method for method, _, _ in server.requests} == {"GET"}
    assert server.requests[-1][2] - server.requests[0][2] >= (2 if failure == 429 else 0.5)


def test_a_part_of_an_archive_is_tried_again_and_a_refusal_is_not(tmp_path, server, read):
    pack(tmp_path / "0.tar", {f"{number}.png": os.urandom(50_000) for number in range(4)})
    first, *_, last = read(f"{server.url}/0.tar")
    open_file(first.path, first.offset)
    server.requests.clear()
    server.failures += [503]
    assert len(open_file(last.path, last.offset).read()) == 50_000
    server.failures += [403, 403]
    with pytest.raises(PermissionError):
        open_file(f"{server.url}/a.png")
    assert server.failures == [403]


def test_members_cost_no_request_for_the_size_and_a_row_group_comes_once(tmp_path, server, read):
    path = pack(tmp_path / "0.parquet", {f"{number}.png": os.urandom(50_000) for number in range(20)})
    items = read(f"{server.url}/0.parquet")
    server.sent.clear(), server.requests.clear()
    for item in items[::2] + items[1::2]:
        assert len(open_file(item.path, item.offset).read()) == 50_000
    assert sum(size for _, size in server.sent) < 1.1 * path.stat().st_size
    assert sum(method == "HEAD" for method, _, _ in server.requests) <= 1


def test_an_archive_without_a_time_or_etag_is_read_anew(tmp_path, server, read):
    server.times = False
    for caption in ("One", "Two"):
        pack(tmp_path / "0.tar", samples({"a": caption}))
        assert read(f"{server.url}/0.tar")[0].captions == (caption,)


def test_the_proxy_of_the_environment_is_used(tmp_path, server, monkeypatch):
    pack(tmp_path, {"a.png": picture("a")})
    for name in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTP_PROXY", server.url)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # Nothing listens here, so only the proxy can answer.
        assert open_file(f"http://127.0.0.1:{silent.getsockname()[1]}/a.png").read() == picture("a")


def test_a_download_may_take_any_time(server):
    timeout = remote._file_system(server.url, os.getpid()).client_kwargs["timeout"]
    assert (timeout.total, timeout.sock_read) == (None, remote.SILENCE)


def test_the_objects_that_stand_for_folders_are_no_files(monkeypatch):
    listings = {"b/p": ["b/p/", "b/p/a.png", "b/p/x/"], "b/p/x": ["b/p/x/", "b/p/x/b.png"]}

    def as_gcsfs_lists(_self, folder, detail):
        names = listings[folder.removeprefix("memory://").strip("/")]
        return [{"name": name, "type": "file", "size": 0} for name in names]

    monkeypatch.setattr(MemoryFileSystem, "ls", as_gcsfs_lists)
    assert stores.walk("memory://b/p") == ["a.png", "x/b.png"]


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://me:p@ss@host/a.png", "https://host/a.png"),
        ("https://host/a.png?Signature=x/y&Expires=1: not found.", "https://host/a.png: not found."),
        ("https://me:pw@host/0.tar?sig=abc/trip/a.png", "https://host/0.tar/trip/a.png"),
        ("photos/what?.png", "photos/what?.png"),
    ],
)
def test_passwords_and_signed_queries_are_taken_out(text, public):
    assert without_secrets(text) == public
