import numpy as np
import pytest

from lstmr.model.metrics.bootstrap import paired_difference

SCORES = {str(image): score for image, score in enumerate(np.random.default_rng(0).uniform(0, 300, 400))}


def test_a_run_against_itself_differs_by_exactly_zero():
    assert paired_difference(SCORES, SCORES) == (0, 0, 0)
    assert not paired_difference(SCORES, SCORES).significant


def test_images_are_paired_by_id_so_a_small_steady_gain_shows_among_scores_that_vary_widely():
    gains = np.random.default_rng(1).normal(2, 5, len(SCORES))
    better = {image: SCORES[image] + gain for image, gain in zip(reversed(SCORES), gains, strict=True)}
    found, margin = paired_difference(SCORES, better), 1.96 * gains.std() / len(gains) ** 0.5
    assert found == pytest.approx((gains.mean(), gains.mean() - margin, gains.mean() + margin), abs=0.03)
    assert found.significant and paired_difference(SCORES, better) == found
