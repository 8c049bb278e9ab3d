import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lstmr.manifests.errors import LstmrError
from lstmr.pipeline.execution import tasks
from lstmr.pipeline.execution.planner import plan
from lstmr.pipeline.features import codec
from lstmr.pipeline.records import Item, Word
from lstmr.pipeline.stages.base import Sample
from lstmr.pipeline.stages.ocr import EngineOcr
from lstmr.pipeline.store.folders import Store
from lstmr.pipeline.store.shard import PART, Entry, Location, Shard, read_each, record_digest, write_shard
from lstmr.pipeline.store.snapshot import Node

rows = st.integers(0, 5)
records = st.fixed_dictionaries(
    {
        "features": arrays(np.uint16, st.tuples(rows, st.just(7))).map(lambda bits: bits.view(np.float16)),
        "quad": arrays(np.uint32, st.tuples(rows, st.just(4), st.just(2))).map(
            lambda bits: bits.view(np.float32)
        ),
        "bits": arrays(np.uint8, rows),
    }
)
point = st.tuples(*[st.floats(0, 4096, width=32)] * 2)
words = st.builds(Word, st.text(), st.none() | st.floats(0, 1, width=32), st.none() | st.tuples(*[point] * 4))


@given(st.lists(records, min_size=1, max_size=6))
def test_records_come_back_bit_for_bit_from_our_reader_and_from_h5py(written):
    with tempfile.TemporaryDirectory() as folder:
        shard = Shard(
            write_shard(Path(folder), [Entry(f"key{n}", record) for n, record in enumerate(written)])
        )
        assert shard.contents() == (
            [f"key{n}" for n in range(len(written))],
            list(map(record_digest, written)),
        )
        with h5py.File(shard.path) as file:
            for position, record in enumerate(written):
                for name, array in shard.read(position).items():
                    start, end = file["offsets"][name][position : position + 2]
                    assert (array.shape, array.dtype) == (record[name].shape, record[name].dtype)
                    assert (
                        array.tobytes() == record[name].tobytes() == file["values"][name][start:end].tobytes()
                    )


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3))))
def test_reading_many_records_gives_each_in_the_order_asked_for(wanted):
    with tempfile.TemporaryDirectory() as folder:
        entries = [
            [Entry(str(n), {"value": np.full(n, 10 * shard + n)}) for n in range(4)] for shard in (0, 1)
        ]
        shards = [Shard(write_shard(Path(folder), each)) for each in entries]
        found = read_each(Location(shards[shard], n, "") for shard, n in wanted)
        assert [each["value"].tolist() for each in found] == [[10 * shard + n] * n for shard, n in wanted]


@given(st.lists(words, max_size=5))
def test_words_come_back(written):
    assert codec.unpack_words(codec.pack_words(written)) == written


def test_features_beyond_float16_are_refused():
    with pytest.raises(ValueError, match="not finite"):
        codec.pack_half(np.array([[1e6]], np.float32))


def entries(*numbers):
    return [Entry(str(number), {"value": np.array([number])}) for number in numbers]


def test_sealing_keeps_each_record_once_also_after_a_kill_in_its_middle(tmp_path):
    store = Store(tmp_path)
    folder = store.root / "stage"
    write_shard(folder, entries(0, 1))
    for numbers in ((0, 1), (2, 3), (3, 4), *(range(start, start + 16) for start in range(5, 325, 16))):
        write_shard(folder, entries(*numbers), PART)
    assert store.seal("stage")
    assert not list(folder.glob("part-*"))
    sizes = sorted(len(Shard(path).contents()[0]) for path in folder.iterdir())
    assert (len(sizes), sum(sizes)) == (3, 325)
    assert {key: each.read()["value"][0] for key, each in store.index("stage").items()} == {
        str(n): n for n in range(325)
    }


def test_the_plan_waits_for_parents_and_computes_a_shared_picture_once():
    nodes = [Node("ocr", "", ["image"], {}), Node("phoc", "", ["image", "ocr"], {})]
    stored = {"ocr": {"a": Location(None, 0, "words")}, "phoc": {"a:older words": Location(None, 0, "bits")}}
    result = plan(nodes, {"image": ["a", "b", "b", None]}, stored)
    assert (result.missing("ocr"), result.ready("ocr")) == ([1, 2, 3], [1])
    assert (result.keys["phoc"], result.ready("phoc")) == (["a:words", None, None, None], [0])
    assert result.complete() == []


def test_a_slow_task_writes_parts_as_time_passes(tmp_path, monkeypatch):
    class Engine:
        fetch = load = lambda *_: None

        def read(self, image):
            parts_so_far.append(len(list(tmp_path.glob("part-*"))))
            return []

    parts_so_far = []
    monkeypatch.setattr(tasks, "FLUSH_SECONDS", -1)
    work = [
        tasks.Row(n, Sample(Item(n, "train"), None, image="pixels"), {}, {"ocr:x": str(n)}) for n in range(3)
    ]
    task = tasks.Task([EngineOcr("x", Engine(), {})], {"ocr:x": tmp_path}, "cpu", work)
    assert tasks.run_task(task, threads=1) == {}
    assert parts_so_far == [0, 1, 2]


def test_a_file_that_is_no_shard_is_named(tmp_path):
    (path := tmp_path / "shard-0.h5").write_bytes(b"not HDF5")
    with pytest.raises(LstmrError, match=r"shard-0\.h5 is not a readable shard"):
        Shard(path).contents()
