import errno
import os
from pathlib import Path

import pytest

from lstmr.manifests.errors import explain
from lstmr.pipeline.files import replacing, writing_output


def test_an_output_is_written_through_a_link_and_into_a_pipe(tmp_path):
    (link := tmp_path / "link.json").symlink_to("elsewhere/real.json")
    for text in ("new", "again"):
        with writing_output(link) as temporary:
            temporary.write_text(text)
        assert link.is_symlink() and (tmp_path / "elsewhere/real.json").read_text() == text
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with writing_output(pipe) as temporary:
            temporary.write_text("piped")
        assert reader.read() == "piped"


def test_a_full_disk_is_reported_with_the_file_and_the_way_out(tmp_path):
    with pytest.raises(OSError) as caught, replacing(tmp_path / "out.json"):
        Path("/dev/full").write_text("x")
    assert explain(caught.value).startswith(f"{tmp_path}/out.json: {os.strerror(errno.ENOSPC)}. Make room")
    assert not list(tmp_path.iterdir())
