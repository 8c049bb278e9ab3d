import signal
import threading

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from lstmr.model import products, simd, threads
from lstmr.model.linear import Linear, repeated_linear
from lstmr.model.product_loops import DEPTH, LANES, PANEL, TILE

LAYOUTS = {
    "rows": lambda matrix: matrix,
    "columns": lambda matrix: matrix.T.contiguous().T,
    # Whatever is read beyond the matrix spoils the result.
    "among NaN": lambda matrix: F.pad(matrix, (3, 20, 2, 20), value=torch.nan)[2:-20, 3:-20],
    "every other": lambda matrix: torch.stack([matrix, matrix + torch.nan], 2)[..., 0],
}


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return torch.randint(-9, 10, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("rows", [0, 1, TILE, 2 * TILE + 3, TILE * products.TILES_A_TASK + 1])
def test_products_are_exact_at_every_edge(layout, rows):
    for depth in (1, LANES + 1, DEPTH, DEPTH + 1, 2 * DEPTH + 5):
        for columns in (1, LANES, PANEL - 1, PANEL, 2 * PANEL + LANES + 1):
            left, right = whole_numbers(rows, depth), whole_numbers(depth, columns)
            assert torch.equal(products.product(layout(left), layout(right)), left @ right)
            assert torch.equal(products.Packed(layout(right))(layout(left)), left @ right)


def test_a_product_depends_on_neither_the_threads_nor_the_other_rows(set_threads):
    torch.manual_seed(0)
    left, right = torch.randn(203, 1500), torch.randn(1500, 300)
    set_threads(1)
    expected = products.product(left, right)
    set_threads(3)
    assert torch.equal(products.product(left, right), expected)
    assert torch.equal(products.product(left[7:9], right), expected[7:9])


def test_matrices_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="3 columns cannot multiply one of 4 rows"):
        products.product(torch.ones(2, 3), torch.ones(4, 2))


@pytest.mark.parametrize("rows", [0, 7])
@pytest.mark.parametrize("compiled", [True, False])
def test_large_layers_have_the_values_and_gradients_of_torchs(monkeypatch, rows, compiled):
    monkeypatch.setattr(products, "cpu_suits", lambda _: compiled)
    torch.manual_seed(0)
    layer, inputs = Linear(520, 520), torch.randn(rows, 520, requires_grad=True)
    assert products.suit(layer.weight) == compiled
    repeated = repeated_linear(layer.weight)
    found = layer(repeated(repeated(inputs)[:2]))
    expected = F.linear((inputs @ layer.weight.T)[:2] @ layer.weight.T, layer.weight, layer.bias)
    torch.testing.assert_close(found, expected)
    leaves = (inputs, layer.weight, layer.bias)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), leaves) for each in (found, expected)))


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
        threads.share_out(lambda number: number or signal.raise_signal(signal.SIGINT), 6)


def test_loops_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    total = simd.compiled(lambda values: values.sum())
    assert (total(np.array([3.0, 4.0])), total.stats.cache_path) == (7, None)
