import numpy as np
import pytest
from PIL import Image

from lstmr.model.report.marks import place_numbers
from lstmr.model.report.plot import confident_objects, plot
from lstmr.pipeline.records import Regions, Word

FIRST = Word("ONE", 0.9, ((50, 50), (150, 50), (150, 80), (50, 80)))
SECOND = Word("東京\n", 0.9, ((250, 50), (350, 50), (350, 80), (250, 80)))
BOXES = np.array([[20.0, 120, 180, 180], [220, 120, 380, 180]])
REGIONS = Regions(np.zeros((2, 4)), ["cat", "dog"], np.array([0.1, 0.95]), BOXES)
BLACK = (0, 0, 0)


def test_boxes_and_the_path_are_drawn_where_they_lie():
    picture = Image.new("RGB", (400, 200))
    plain = plot(picture, picture.size, [FIRST, SECOND], REGIONS)
    with_path = plot(
        picture, picture.size, [FIRST, SECOND], REGIONS, [FIRST.quad, None, SECOND.quad], "A sign"
    )
    assert plain.size == (800, 400) and with_path.height > 400
    assert plain.getpixel((100, 130)) != BLACK == plain.getpixel((200, 130))  # A token's edge and middle.
    assert plain.getpixel((440, 300)) != BLACK == plain.getpixel((40, 300))  # Only the confident object.
    assert with_path.getpixel((80, 130)) != BLACK == plain.getpixel((80, 130))  # The first number.
    assert picture.getbbox() is None


def test_only_confident_objects_are_shown():
    assert [each.label for each in confident_objects(REGIONS)] == ["dog"]
    assert confident_objects(Regions(np.zeros((1, 4)), ["Book"])) == [("Book", None, None)]


@pytest.mark.parametrize(
    ("picture", "size", "words"),
    [
        (None, None, []),
        (None, None, [Word("unplaced")] * 80),
        (None, (400, 200), [FIRST]),
        (Image.new("L", (9000, 2)), None, [Word("a")]),
    ],
)
def test_there_is_always_something_to_see(picture, size, words):
    drawn = plot(picture, size, words, None)
    assert max(drawn.size) <= 1600 and len(drawn.getcolors(10**6)) > 2


def test_numbers_of_stacked_lines_lie_in_no_box_and_not_on_each_other():
    quads = [
        ((x, y), (x + 90, y), (x + 90, y + 30), (x, y + 30))
        for y in range(100, 260, 32)
        for x in (100, 195, 290)
    ]
    centres = np.array([mark.centre for mark in place_numbers(quads, quads, (500, 400), radius=10)])
    assert len(centres) == len(quads)
    assert not any(90 < x < 390 and 90 < y < 268 for x, y in centres)
    assert (abs(centres[:, None] - centres).max(2) + 99 * np.eye(len(quads))).min() >= 20
