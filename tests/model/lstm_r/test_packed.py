import signal
import threading

import numpy as np
import pytest
import torch

from lstmr.model.lstm_r import simd, threads
from lstmr.model.lstm_r.packed import STRIPS_A_TASK, TILE, Packed
from lstmr.model.lstm_r.simd import LANES


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return torch.randint(-9, 10, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


@pytest.mark.parametrize("count", [0, 1, TILE, 2 * TILE + 3])
@pytest.mark.parametrize(
    "columns", [1, LANES, STRIPS_A_TASK * LANES - 1, (2 * STRIPS_A_TASK + 1) * LANES + 1]
)
def test_products_are_exact_at_every_edge(count, columns):
    for depth in (1, 17, 1000):
        rows, matrix = whole_numbers(count, depth), whole_numbers(depth, columns)
        assert torch.equal(Packed(matrix)(rows), rows @ matrix)
        assert torch.equal(Packed(matrix.T.contiguous().T)(rows.T.contiguous().T), rows @ matrix)


def test_a_product_depends_on_neither_the_threads_nor_the_other_rows(set_threads):
    torch.manual_seed(0)
    rows, product = torch.randn(53, 1500), Packed(torch.randn(1500, 300))
    set_threads(1)
    expected = product(rows)
    set_threads(3)
    assert torch.equal(product(rows), expected)
    assert torch.equal(product(rows[7:9]), expected[7:9])


@pytest.mark.skipif(not threads.can_share(), reason="this build of torch has no GNU OpenMP")
def test_tasks_run_side_by_side_and_once_each(set_threads):
    set_threads(2)
    meeting, done = threading.Barrier(2, timeout=30), []
    threads.share_out(lambda number: (meeting.wait(), done.append(number)), 6)
    assert sorted(done) == list(range(6))


@pytest.mark.parametrize("count", [1, 2])
def test_an_error_or_ctrl_c_in_a_task_reaches_the_caller(set_threads, count):
    set_threads(count)
    with pytest.raises(ZeroDivisionError):
        threads.share_out(lambda number: 1 / (number - 3), 6)
    with pytest.raises(KeyboardInterrupt):
        threads.share_out(lambda number: number or signal.default_int_handler(signal.SIGINT, None), 6)


def test_loops_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    total = simd.compiled(lambda values: values.sum())
    assert (total(np.array([3.0, 4.0])), total.stats.cache_path) == (7, None)
