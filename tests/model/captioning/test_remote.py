"""From `init` to `caption` on S3, with s3fs against moto's server on the loopback interface."""

import json
from pathlib import Path

import pytest
import s3fs
from moto.server import ThreadedMotoServer

from lstmr.pipeline.readers.sources import remote
from tests.pipeline.readers.sources.conftest import server  # noqa: F401
from tests.support import run, run_json


@pytest.fixture
def bucket(call, monkeypatch):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*moto.get_host_and_port()),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": "none",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    store = s3fs.S3FileSystem(skip_instance_cache=True)
    store.call_s3("create_bucket", Bucket="signs", ACL="public-read")
    rows = "".join(f"{path.name},A sign\n" for path in sorted(Path("few").iterdir()))
    files = {f"photos/{path.name}": path.read_bytes() for path in Path("few").iterdir()}
    for name, content in (
        files | {"captions.csv": f"image,caption\n{rows}".encode(), "photos/": b""}
    ).items():
        store.call_s3("put_object", Bucket="signs", Key=name, Body=content, ACL="public-read")
    yield "s3://signs"
    moto.stop()


@pytest.mark.parametrize("is_public", [False, True])
def test_the_whole_job_runs_on_a_bucket(call, bucket, is_public, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") if is_public else ():
        monkeypatch.delenv(name)
    s3fs.S3FileSystem.clear_instance_cache()
    remote._file_system.cache_clear()
    sources = ["--captions", f"train={bucket}/captions.csv", "--images", f"{bucket}/photos"]
    assert run_json("init", "work", *sources, "--ocr", "widths", "--objects", "none")["splits"] == {
        "train": 4
    }
    assert run_json("prepare", "work", "--workers", 1)["computed"]["ocr"] == 4
    run("train", "work", "--run", "r", "--set=hidden_size=8", "--set=epochs=1", "--set=min_epoch_steps=1")
    local, stored = (run_json("caption", "work/runs/r", place) for place in ("few", f"{bucket}/photos"))
    assert [row | {"image": row["image"].replace(f"{bucket}/photos", "few")} for row in stored] == local


def test_no_password_or_signature_reaches_a_caption_file_or_its_report(call, server):  # noqa: F811
    url = server.url.replace("//", "//me:hunter2@")
    rows = run_json(*call, f"{url}/few/00.png", f"{server.url}/few/01.png?sig=hunter2", "-o", "out.csv")
    run("report", "out.csv")
    texts = [
        json.dumps(rows),
        *(Path(name).read_text() for name in ("out.csv", ".out.csv.lstmr", "report.html")),
    ]
    assert all("few/00.png" in text and "hunter2" not in text for text in texts)
