import math

from hypothesis import given
from hypothesis import strategies as st

from lstmr.model.captioning.batches import BATCH
from lstmr.model.captioning.order import in_order, plan

counts, workers = st.integers(1, 300), st.integers(0, 9)


@given(counts, workers, st.data())
def test_a_restart_has_the_batches_of_the_first_call(count, workers, data):
    stop, first = data.draw(st.integers(0, count)), plan(count, set(), workers)
    assert plan(count, set(range(stop)), workers) == [batch for batch in first if batch[-1] >= stop]


@given(counts, workers, st.sets(st.integers(0, 300)))
def test_scattered_new_photos_cost_one_more_batch_at_most(count, workers, new):
    done = set(range(count)) - new
    planned = [number for batch in plan(count, done, workers) for number in batch]
    assert sorted(set(planned) - done) == sorted(set(range(count)) & new)
    assert len(set(planned)) == len(planned) < count - len(done) + BATCH


def test_batches_are_full_until_the_end_and_the_same_for_one_worker_and_two():
    assert list(map(len, plan(100, set(), 2))) == [12] * 6 + [10, 6, 4, 3, 2, 2, 1]
    assert plan(100, set(), 1) == plan(100, set(), 2)


@given(st.permutations(range(12)), st.integers(0, 12))
def test_results_come_once_and_wait_for_their_turn(numbers, patience):
    results = [(number, number) for number in numbers]
    assert list(in_order(results, range(12), math.inf)) == list(range(12))
    assert sorted(in_order(results, range(12), patience)) == list(range(12))


def test_a_late_result_holds_up_only_a_few():
    results = iter([(number, number) for number in (*range(1, 50), 0)])
    assert next(in_order(results, range(50), patience=3)) == 1
    assert next(results) == (5, 5)
