import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from lstmr.pipeline.features.geometry import quad_array, relations, repair_quad
from lstmr.pipeline.records import Word

SIZE = (200, 100)


def box(x1, y1, x2, y2):
    return (x1, y1), (x2, y1), (x2, y2), (x1, y2)


def slanted(count, seed):
    random = np.random.default_rng(seed)
    corners = random.uniform((2, 1), (30, 10), (count, 1, 2)) * box(-1, -1, 1, 1)
    turn = np.exp(1j * random.uniform(-math.pi, math.pi, (count, 1)))
    turned = (corners[..., 0] + 1j * corners[..., 1]) * turn
    return (np.stack([turned.real, turned.imag], -1) + random.uniform(0, SIZE, (count, 1, 2))).astype(
        np.float32
    )


def test_values_worked_out_by_hand():
    table = relations([box(0, 0, 40, 20), box(20, 10, 100, 20), box(100, 60, 120, 100)], *SIZE)
    assert (table.shape, table.dtype) == ((3, 3, 11), np.float32)
    assert table[0, 0] == pytest.approx([0.2, 0.2, 0.2, 0.2, 0, 0, 0, 1, 1, 1, 8])
    # They share 20 x 10 of 800 and 800 pixels.
    assert table[0, 1] == pytest.approx([0.2, 0.2, 0.4, 0.1, 0.2, 0.1, 0, 1 / 7, 0.25, 0.25, 8])
    # The gap is 0.3 by 0.4, and the centre lies 90 pixels to the right and 70 down.
    assert table[0, 2] == pytest.approx([0.2, 0.2, 0.1, 0.4, 0.1, 0.2, 0.5, 0, 0, 0, 7])
    assert table[2, 0] == pytest.approx([0.1, 0.4, 0.2, 0.2, 0.1, 0.2, 0.5, 0, 0, 0, 3])


def test_a_slanted_box_is_measured_along_its_edges():
    table = relations([((10, 10), (50, 40), (44, 48), (4, 18)), box(0, 0, 100, 50)], *SIZE)
    assert table[0, 1, :10] == pytest.approx([0.25, 0.1, 0.5, 0.5, 0.25, 0.4, 0, 0.1, 1, 0.1])


@pytest.mark.parametrize(
    ("dx", "dy", "expected"),
    [(9, 0, 8), (9, -9, 1), (0, -9, 2), (-9, -9, 3), (-9, 0, 4), (-9, 9, 5), (0, 9, 6), (9, 9, 7), (0, 0, 8)],
)
def test_angle_classes(dx, dy, expected):
    quads = np.array([box(40, 40, 50, 50)] * 2) + np.array([[[0, 0]], [[dx, dy]]])
    assert relations(quads, *SIZE)[0, 1, 10] == relations(quads[::-1], *SIZE)[1, 0, 10] == expected


def test_the_angle_is_taken_in_pixels():
    assert relations([box(0, 40, 2, 42), box(100, 0, 102, 2)], 1000, 50)[0, 1, 10] == 8


def assert_equal_to_shapely(quads):
    shapes = shapely.convex_hull(shapely.multipoints(np.array(quads, float) / SIZE))
    areas, common = shapely.area(shapes), shapely.area(shapely.intersection(shapes[:, None], shapes))
    table = relations(quads, *SIZE)
    iou = common / np.maximum(areas[:, None] + areas - common, 1e-9)
    assert table[..., 6] == pytest.approx(shapely.distance(shapes[:, None], shapes), abs=2e-6)
    assert table[..., 7] == pytest.approx(iou, abs=1e-5)
    assert table[..., 8] == pytest.approx(common / np.maximum(areas[:, None], 1e-9), abs=1e-5)


def test_slanted_boxes_agree_with_shapely():
    assert_equal_to_shapely(slanted(80, seed=0))


# On a coarse grid, corners and edges often coincide and many boxes have no area.
on_a_grid = st.tuples(*[st.tuples(st.sampled_from([8, 24, 40, 56]), st.sampled_from([8, 24, 40, 56]))] * 4)


@given(st.lists(on_a_grid, min_size=2, max_size=8))
@settings(max_examples=100)
def test_repaired_boxes_that_share_edges_agree_with_shapely(quads):
    assert_equal_to_shapely([repair_quad(quad, SIZE) for quad in quads])


def test_a_point_inside_a_box_touches_it():
    assert relations([box(5, 5, 5, 5), box(0, 0, 20, 20)], *SIZE)[0, 1, 6:10].tolist() == [0, 0, 0, 0]


def test_crossed_corners_are_put_in_order():
    crossed = ((0, 0), (40, 0), (0, 20), (40, 20))
    other = box(20, 10, 100, 20)
    assert np.array_equal(relations([crossed, other], *SIZE), relations([box(0, 0, 40, 20), other], *SIZE))


@given(st.integers(0, 20), st.integers(0, 2**32))
def test_symmetries_and_ranges(count, seed):
    quads = slanted(count, seed)
    table = relations(quads, *SIZE)
    assert np.array_equal(table[..., :10], table.swapaxes(0, 1)[..., [2, 3, 0, 1, 4, 5, 6, 7, 9, 8]])
    angles, others = table[..., 10], ~np.eye(count, dtype=bool)
    assert set(angles.flat) <= set(range(1, 9))
    assert (abs(angles - angles.T)[others] == 4).all()
    assert (table >= 0).all() and (table[..., 7:10] <= 1).all()
    assert (table[..., 7] <= table[..., 8]).all()
    assert not (table[..., 6] * table[..., 7]).any()
    assert np.allclose(relations(quads * 4, 800, 400), table, atol=1e-6)
    assert np.allclose(relations(quads[::-1], *SIZE)[::-1, ::-1], table, atol=1e-6)


def test_a_token_without_a_box_has_no_relations():
    quads = quad_array([Word("a", None, box(0, 0, 9, 9)), Word("b"), Word("c", None, box(20, 0, 29, 9))])
    table = relations(quads, *SIZE)
    assert not table[1].any() and not table[:, 1].any()
    assert np.array_equal(table[::2, ::2], relations(quads[::2], *SIZE))


def test_a_concave_quad_is_measured_by_its_own_area():
    dart = ((0, 0), (40, 0), (10, 10), (0, 40))  # 400 of the box's 1,600 pixels
    assert relations([dart, box(0, 0, 40, 40)], *SIZE)[0, 1, 6:10] == pytest.approx([0, 0.25, 1, 0.25])


def test_other_shapes_are_refused():
    with pytest.raises(ValueError, match=r"\(n, 4, 2\)"):
        relations([[0, 0, 9, 9], [1, 1, 5, 5]], *SIZE)


@pytest.mark.parametrize(
    ("quad", "expected"),
    [
        (((50, 20), (10, 20), (10, 5), (50, 5)), ((50, 20), (10, 20), (10, 5), (50, 5))),  # upside down
        (((10, 5), (10, 20), (50, 20), (50, 5)), box(10, 5, 50, 20)),  # counter-clockwise
        (((10, 5), (50, 5), (10, 20), (50, 20)), box(10, 5, 50, 20)),  # crossed
        (((0, 0), (40, 0), (10, 10), (0, 40)), ((0, 0), (40, 0), (20, 20), (0, 40))),  # concave
        (box(-10, 90, 250, 120), box(0, 90, 200, 100)),
        (box(10, 5, 50, 5), box(10, 5, 50, 5)),
        (box(300, 5, 350, 20), None),
        (box(0, 0, 0, 0), None),
        (box(math.nan, 5, 50, 20), None),
        (box(10, 5, math.inf, 20), None),
    ],
)
def test_repair(quad, expected):
    assert repair_quad(quad, SIZE) == expected


@given(st.tuples(*[st.tuples(st.integers(-50, 250), st.integers(-50, 150))] * 4))
def test_a_repaired_quad_is_convex_and_inside(quad):
    repaired = repair_quad(quad, SIZE)
    if repaired is not None:
        polygon = shapely.Polygon(repaired)
        assert polygon.area == pytest.approx(polygon.convex_hull.area)
        assert polygon.area == 0 or polygon.exterior.is_ccw  # Clockwise where y points down.
        assert shapely.box(0, 0, *SIZE).covers(polygon.convex_hull)
        assert repair_quad(repaired, SIZE) == repaired
