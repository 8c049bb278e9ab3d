import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.captions import MAX_CAPTION, read_captions
from lstmr.pipeline.records import Item
from tests.support import read_references

EXPECTED = {"007": ["A sign, “Café”.", "Two"], "b.1": ["Three"]}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def splits(items):
    return {item.id: item.split for item in items}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", 'image,caption\n007.jpg,"A sign, “Café”."\n007.jpg,Two\nb.1.png,Three\n'),
        (
            "excel.CSV",
            "\ufeffsep=;\r\nImage;Caption;\r\n007.JPG;A sign, “Café”.;\r\n;;\r\n007.JPG;Two\r\nb.1.png;Three",
        ),
        ("title.tsv", "Photo\n\n Image ID \tText\n007\tA sign, “Café”.\n\n007\tTwo\nb.1\t Three \n"),
        (
            "flickr8k.txt",
            "image,caption\n007.jpg,A sign, “Café”.\n007.jpg,Two\nimage,caption\nb.1.jpg,Three\n",
        ),
        (
            "flickr30k.csv",
            "image_name| comment_number| comment\n007.jpg| 0| A sign, “Café”.\n"
            "007.jpg| 1| Two\nb.1.jpg| 0| Three",
        ),
        ("wide.csv", "id;file;caption 1;caption 2\n1;.\\007.jpg;A sign, “Café”.;Two\n2;b.1.jpg;Three;\n"),
        ("spaced.csv", 'image, caption\n007.jpg, "A sign, “Café”."\n007.jpg, Two\nb.1.png, Three\n'),
        (
            "metadata.jsonl",
            '\ufeff{"file_name": "007.png", "text": ["A sign, “Café”.", "Two"]}\r\n\r\n'
            '{"file_name": "b.1.png", "text": "Three"}',
        ),
        (
            "lines.json",
            '{"image_id": "007", "captions": ["A sign, “Café”.", "", null, "Two"]}\n'
            '{"image_id": "b.1", "caption": "Three"}',
        ),
        ("array.jsonl", json.dumps([{"image": k, "caption": v} for k, v in EXPECTED.items()], indent=1)),
        ("mapping.json", {"007.jpg": EXPECTED["007"], "b.1.jpg": "Three"}),
    ],
)
def test_every_spelling_gives_the_same_captions(save, name, content):
    assert read_references(save(name, content)) == EXPECTED


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")), min_size=1),
    st.sampled_from(",;\t"),
)
def test_tables_round_trip(tmp_path_factory, captions, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(
        [("image", "caption"), *(("a.jpg", caption) for caption in captions)]
    )
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_captions(path)[0].captions == tuple(each.strip() for each in captions if each.strip())


def test_textcaps(shared):
    path = shared / "textcaps_photos/captions.json"
    items = read_captions(path, "train")
    assert [len(item.captions) for item in items] == [5] * 10
    assert items[0]._replace(captions=()) == Item(
        "e378ec31a384027c",
        "train",
        (),
        "train/e378ec31a384027c.jpg",
        None,
        1024,
        768,
        ("Land vehicle", "Vehicle"),
    )
    assert {item.split for item in read_captions(path)} == {"val"}


def test_coco(shared):
    items = read_captions(shared / "coco_mini/captions_val2017.json", "val")
    assert len(items) == 20
    assert (items[0].id, items[0].file, items[0].width) == (397133, "000000397133.jpg", 640)
    assert min(len(item.captions) for item in items) == 5


def test_one_row_of_an_image_brings_all_its_references(save):
    row = {"image_id": "a", "caption_str": "x", "reference_strs": ["x", "y"]}
    assert read_references(save("a.json", {"data": [row]})) == {"a": ["x", "y"]}
    edited = [row | {"caption_str": "edited"}, row | {"caption_str": "y"}]
    assert read_references(save("b.json", {"data": edited})) == {"a": ["edited", "y"]}


def test_vizwiz_leaves_out_rejected_and_precanned_captions_and_ids_keep_their_type(save):
    path = save(
        "val.json",
        {
            "images": [{"id": 1, "file_name": "one.jpg"}, {"id": 2, "file_name": "two.jpg"}],
            "annotations": [
                {"id": 7, "image_id": "1", "caption": "kept", "is_rejected": False, "is_precanned": False},
                {"id": 8, "image_id": 1.0, "caption": "spam", "is_rejected": True, "is_precanned": False},
                {"id": 9, "image_id": 2, "caption": "stock", "is_rejected": False, "is_precanned": True},
            ],
        },
    )
    assert [(item.id, item.captions) for item in read_captions(path, "val")] == [(1, ("kept",)), (2, ())]


def test_karpathy_splits_are_selected(save):
    images = [
        {
            "cocoid": n,
            "imgid": 0,
            "filepath": "val2014",
            "filename": f"{n}.jpg",
            "split": split,
            "sentences": [{"raw": "A."}],
        }
        for n, split in enumerate(["train", "restval", "val", "test"])
    ]
    path = save("dataset_coco.json", {"images": images, "dataset": "coco"})
    assert splits(read_captions(path)) == {0: "train", 1: "train", 2: "val", 3: "test"}
    assert splits(read_captions(path, "train")) == {0: "train", 1: "train"}
    assert read_captions(path, "test") == [Item(3, "test", ("A.",), "val2014/3.jpg")]
    with pytest.raises(InputError, match=r'no split "extra". It has: test, train, val'):
        read_captions(path, "extra")


def test_a_split_column_selects_but_set_name_yields(save):
    table = save("all.csv", "image,Split,caption\na.jpg,Validation,x\nb.jpg,,y\n")
    assert splits(read_captions(table, "val")) == {"a": "val"}
    assert splits(read_captions(table)) == {"a": "val", "b": "train"}
    rows = [{"image_id": name, "set_name": name, "caption_str": "x"} for name in ("train", "val")]
    assert splits(read_captions(save("t.json", {"data": rows}), "val")) == {"train": "val", "val": "val"}


def test_a_test_split_needs_no_captions(save):
    textcaps = save("t.json", {"data": [{"image_id": "a", "image_width": 3, "set_name": "test"}]})
    assert read_captions(textcaps) == [Item("a", "test", width=3)]
    assert (
        read_captions(save("c.json", {"images": [{"id": 5, "file_name": "5.jpg"}]}), "val")[0].captions == ()
    )


def test_unusual_columns_can_be_named(save):
    path = save("a.csv", "Bild;Text;Beschreibung\na.jpg;no;yes\n")
    assert read_captions(path, "val", "beschreibung", "Bild") == [Item("a", "val", ("yes",), "a.jpg")]


def test_files_that_differ_only_in_their_suffix_keep_it(save):
    assert list(read_references(save("a.csv", "image,caption\na.jpg,x\na.png,y\nb.png,z"))) == [
        "a.jpg",
        "a.png",
        "b",
    ]


def test_tsv_with_or_without_quoting(save):
    for cell in ('"Stop" sign', '"""Stop"" sign"'):
        assert read_references(save("a.tsv", f"image\tcaption\na\t{cell}\n")) == {"a": ['"Stop" sign']}


def test_a_folder_with_text_files_serves_as_references(save, tmp_path):
    for name, text in {"a.1.jpg": "", "a.1.txt": "One\nTwo", "b.jpg": ""}.items():
        save(name, text)
    assert read_references(tmp_path) == {"a.1": ["One", "Two"]}


def test_sizes_as_spreadsheets_write_them(save):
    widths = ["1024", "1024.0", "1,024", "1.024", "1\u00a0024", "n/a", "0", "10.24"]
    path = save("a.csv", "image;width;caption\n" + "".join(f"{n};{w};x\n" for n, w in enumerate(widths)))
    assert [item.width for item in read_captions(path)] == [1024] * 5 + [None] * 3


def test_odd_json_values(save):
    path = save("a.jsonl", '{"image_id": 1, "caption": ["half \\ud83d", NaN, 1984, "a\u2028b\\nc"]}')
    assert read_references(path) == {"1": ["half", "1984", "a\u2028b\nc"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.json",
            [{"image_id": 1, "caption": "x"}, {"image_id": 2, "blurb": "x"}],
            r'row 2: no "caption_str".*blurb',
        ),
        ("a.json", [{"name": 1, "caption": "x"}], r"row 1: .*\n.*captions.image_field"),
        ("a.json", [{"image_id": None, "caption": "x"}], "row 1: the image is named by None"),
        ("a.json", [{"image_id": 1, "caption": {"en": "x"}}], "must be text"),
        ("a.json", [{"image_id": 1, "caption": "x" * (MAX_CAPTION + 1)}], "the limit is 100,000"),
        (
            "a.json",
            {"images": [{"id": 1}], "annotations": [{"image_id": 2, "caption": "x"}]},
            "2 is not under",
        ),
        ("a.json", {"images": [{"id": 1, "file_name": name} for name in "ab"]}, "both have the id 1"),
        ("a.json", '{"data": [', "not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", [], "lists no images"),
        ("a.json", [1], "row 1: expected"),
        ("a.jsonl", '{"image_id": 1, "caption": "x"}\n{oops', "line 2 is not valid JSON"),
        ("a.csv", "a.jpg,A sign\n", "no header row"),
        ("a.csv", "image,caption\n,A sign\n", "line 2: the image is named by ''"),
        ("a.csv", 'image,caption\na.jpg,"open\nb.jpg,swallowed\n', "line 2: .* quote"),
        ("a.csv", "image,caption,split\na.jpg,red, white,val\n", "line 2: .*4 cells"),
        ("a.csv", "image,caption\na.jpg,Café".encode("cp1252"), "Save it as UTF-8"),
        ("a.xlsx", b"PK", "as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_file_and_the_cause(save, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_captions(save(name, content), "train")


@pytest.mark.parametrize(("name", "megabytes"), [("a.csv", 400), ("a.json", 600)])
def test_oversized_input_is_refused_in_little_memory(save, name, megabytes):
    path = save(name, "image,caption\na.jpg,")
    with path.open("r+b") as file:
        file.truncate(megabytes * 10**6)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read_captions(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 10**6
