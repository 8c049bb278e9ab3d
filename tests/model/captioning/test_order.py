import math
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from lstmr.model.captioning.job import in_order


def results_of(numbers):
    return ((SimpleNamespace(number=number), number) for number in numbers)


@given(st.permutations(range(12)), st.integers(0, 12))
def test_results_come_once_and_wait_for_their_turn(numbers, patience):
    assert [each for _, each in in_order(results_of(numbers), range(12), math.inf)] == list(range(12))
    assert sorted(each for _, each in in_order(results_of(numbers), range(12), patience)) == list(range(12))


def test_a_late_result_holds_up_only_a_few():
    results = results_of([*range(1, 50), 0])
    assert next(in_order(results, range(50), patience=3))[1] == 1
    assert next(results)[1] == 5
