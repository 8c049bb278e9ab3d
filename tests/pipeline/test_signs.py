from PIL import Image

from lstmr.pipeline.readers.captions import read_captions
from lstmr.pipeline.signs import write_signs


def test_signs_are_a_varied_coco_data_set(tmp_path):
    files = write_signs(tmp_path, {"train": 5, "test": 2})
    items = [item for split, file in files.items() for item in read_captions(file, split)]
    assert [item.split for item in items] == ["train"] * 5 + ["test"] * 2
    assert len({item.id for item in items}) == len({item.captions[0] for item in items}) == 7
    for item in items:
        with Image.open(tmp_path / "images" / item.file) as picture:
            assert picture.size == (item.width, item.height)


def test_a_picture_depends_on_the_seed_but_not_on_the_counts(tmp_path):
    def first_test_picture(name, train, seed):
        write_signs(tmp_path / name, {"train": train, "test": 1}, seed)
        return (tmp_path / name / "images" / "test_0000.jpg").read_bytes()

    assert first_test_picture("a", 0, 0) == first_test_picture("b", 1, 0) != first_test_picture("c", 0, 1)
