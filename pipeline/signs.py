"""A synthetic data set: drawn pictures of signs with several lines of text, and their captions."""

import random
from collections.abc import Mapping
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lstmr.manifests.errors import InputError, check_format
from lstmr.pipeline.files import TEMPORARY, replacing, write_json
from lstmr.pipeline.readers.text_files import read_json
from lstmr.pipeline.text import normalise

FORMAT = 1
SIZE = (384, 288)

_KINDS = (
    "fresh golden royal little grand happy urban sunny silver wild lucky modern famous local honest quiet"
)
_NAMES = (
    "maple harbor river garden forest island meadow summit valley canyon willow cedar bridge castle tower"
)
_GOODS = (
    "coffee bread books flower pizza music cheese bicycle candy paper honey pasta garlic cotton lemon tiger"
)
_PLACES = "market house shop bakery studio corner museum station kitchen factory hotel garage school theatre"
_NOTES = (
    "open daily",
    "next left",
    "welcome",
    "free parking",
    "closed monday",
    "since {year}",
    "gate {number}",
)
_PAINTS = {  # The board's colour, and its letters'.
    "red": ((190, 35, 40), "white"),
    "green": ((20, 115, 70), "white"),
    "blue": ((25, 75, 165), "white"),
    "black": ((28, 28, 32), "gold"),
    "brown": ((105, 65, 35), "ivory"),
    "yellow": ((245, 205, 50), "black"),
    "orange": ((245, 150, 50), "black"),
    "white": ((245, 245, 240), "navy"),
}
_CAPTIONS = (
    'A sign that says "{text}".',
    "A sign that says {text}.",
    'A sign with the words "{text}" on it.',
    'A sign that reads "{text}".',
    'The {colour} sign says "{text}".',
)


def write_signs(folder: Path | str, counts: Mapping[str, int], seed: int = 0) -> dict[str, Path]:
    """Write folder/images/*.jpg and a COCO caption file for each split, and return those files.

    A picture depends only on the seed, its split and its number within that split.
    """
    files = {}
    image_id = 0
    for split, count in counts.items():
        images, annotations = [], []
        for number in range(count):
            image_id += 1
            name = f"{split}_{number:04}.jpg"
            picture, captions = _make_sign(random.Random(f"{seed} {split} {number}"))
            with replacing(Path(folder, "images", name)) as temporary:
                picture.save(temporary, "JPEG", quality=90)
            images.append({"id": image_id, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
            annotations += [{"image_id": image_id, "caption": caption} for caption in captions]
        annotations = [{"id": number, **row} for number, row in enumerate(annotations, 1)]
        files[split] = Path(folder, f"{split}.json")
        info = {"description": "Synthetic signs, drawn by lstmr."}
        write_json(files[split], {"info": info, "images": images, "annotations": annotations})
    return files


def demo_data(work: Path, pictures: int | None, default: int) -> dict[str, Path]:
    """The caption files under WORK/signs, drawn unless they are there. WORK must be new, or a demo's."""
    marker = work / "demo.json"
    if (
        marker.is_file()
        and isinstance(earlier := read_json(marker), dict)
        and "lstmr_demo_pictures" in earlier
    ):
        check_format(earlier.get("format"), FORMAT, marker)
        total = earlier["lstmr_demo_pictures"]
        if pictures not in (None, total):
            raise InputError(f"{work} holds a demo of {total} pictures. Name another folder for {pictures}.")
    elif any(path.name != ".DS_Store" and path.suffix != TEMPORARY for path in work.glob("*")):
        raise InputError(f"{work} holds other files. Name a new or empty folder: lstmr demo FOLDER")
    else:
        total = pictures or default
        write_json(marker, {"format": FORMAT, "lstmr_demo_pictures": total})
    held_out = max(total // 10, 2)
    counts = {"train": total - 2 * held_out, "val": held_out, "test": held_out}
    files = {split: work / "signs" / f"{split}.json" for split in counts}
    if all(map(Path.is_file, files.values())) and len(list(work.glob("signs/images/*.jpg"))) >= total:
        return files
    return write_signs(work / "signs", counts)


def quoted_words(caption: str) -> str:
    """What a caption says is written on the sign: all but the wording that the captions share."""
    wording = {normalise(word) for text in (*_CAPTIONS, *_PAINTS) for word in text.split()}
    return " ".join(word for word in map(normalise, caption.split()) if word not in wording).upper()


def _make_sign(chance: random.Random) -> tuple[Image.Image, list[str]]:
    lines = _wording(chance)
    colour = chance.choice(list(_PAINTS))
    case = chance.choice([str.upper, str.upper, str.title])
    board = _board([case(line) for line in lines], colour, chance)
    board = board.rotate(chance.uniform(-10, 10), Image.Resampling.BICUBIC, expand=True)
    share = chance.uniform(0.75, 0.95)
    board.thumbnail((SIZE[0] * share, SIZE[1] * share), Image.Resampling.LANCZOS)

    picture = _scenery(chance)
    left, top = chance.randint(0, SIZE[0] - board.width), chance.randint(0, SIZE[1] - board.height)
    for place in chance.choice([[0.5], [0.25, 0.75]]):
        post = left + board.width * place
        ImageDraw.Draw(picture).line([(post, top + board.height / 2), (post, SIZE[1])], "dimgray", 8)
    picture.paste(board, (left, top), board)
    text = " ".join(lines).title()
    return picture, [caption.format(text=text, colour=colour) for caption in _CAPTIONS]


def _wording(chance: random.Random) -> list[str]:
    kind, name, goods, place = (chance.choice(words.split()) for words in (_KINDS, _NAMES, _GOODS, _PLACES))
    lines = chance.choice(
        [
            [name, place],
            [f"{kind} {goods}", place],
            [name, f"{goods} {place}"],
            [kind, goods, place],
            [f"{kind} {name}", f"{goods} {place}"],
        ]
    )
    if len(lines) == 2 and chance.random() < 0.5:
        lines.append(
            chance.choice(_NOTES).format(year=chance.randint(1890, 2020), number=chance.randint(12, 98))
        )
    return lines


def _board(lines: list[str], colour: str, chance: random.Random) -> Image.Image:
    paint, ink = _PAINTS[colour]
    sizes = [chance.randint(44, 58) for _ in lines]
    fonts = [ImageFont.load_default(size) for size in sizes]  # Pillow's own, so every machine has it.
    lines = [line.replace(" ", "  ") for line in lines]  # Its space is narrow for a sign.
    margin = chance.randint(28, 44)
    width = round(max(font.getlength(line) for font, line in zip(fonts, lines, strict=True))) + 2 * margin
    height = round(1.35 * sum(sizes)) + 2 * margin
    board = Image.new("RGBA", (width, height), (*paint, 0))
    draw = ImageDraw.Draw(board)
    radius = chance.choice([0, 12, 40])
    draw.rounded_rectangle((0, 0, width - 1, height - 1), radius, paint)
    if chance.random() < 0.6:
        draw.rounded_rectangle((9, 9, width - 10, height - 10), max(radius - 9, 0), outline=ink, width=4)
    left, anchor = chance.choice([(width / 2, "mm"), (width / 2, "mm"), (margin, "lm")])
    weight, top = chance.randint(0, 1), float(margin)
    for line, font, size in zip(lines, fonts, sizes, strict=True):
        draw.text((left, top + 0.675 * size), line, ink, font, anchor, stroke_width=weight)
        top += 1.35 * size
    return board


def _scenery(chance: random.Random) -> Image.Image:
    """A sky, and blurred houses and trees on a horizon."""
    width, height = SIZE
    above, below = chance.choice(
        [("steelblue", "azure"), ("slategray", "gainsboro"), ("slateblue", "peachpuff")]
    )
    gradient = Image.linear_gradient("L").resize(SIZE)
    picture = Image.composite(Image.new("RGB", SIZE, below), Image.new("RGB", SIZE, above), gradient)
    draw = ImageDraw.Draw(picture)
    horizon = height * chance.uniform(0.6, 0.85)
    for _ in range(chance.randint(3, 9)):
        left, across, tall = chance.uniform(-30, width), chance.uniform(30, 90), chance.uniform(30, 130)
        shade = chance.randint(90, 170)
        if chance.random() < 0.5:
            draw.rectangle((left, horizon - tall, left + across, horizon), (shade + 20, shade, shade - 5))
        else:
            draw.ellipse((left, horizon - tall * 0.7, left + across, horizon + 15), (55, shade, 65))
    draw.rectangle((0, horizon, width, height), chance.choice(["olivedrab", "gray", "tan", "darkseagreen"]))
    return picture.filter(ImageFilter.GaussianBlur(chance.uniform(1, 3)))
