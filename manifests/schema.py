"""The fields of WORK/manifest.yaml. Relative paths in it start at WORK."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from lstmr.manifests.errors import suggest
from lstmr.manifests.validation import Strict

FORMAT = 1
DEFAULT_VARIANT = "default"
ALL_SPLITS = "all"


def check_name(name: str) -> str:
    """Names become file names, so they must not be paths."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ValueError(f'"{name}" is not a usable name: use letters, digits and . _ + -')
    return name


Name = Annotated[str, AfterValidator(check_name)]
OneOrMore = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class EngineSpec(Strict):
    """An engine, which may also be written `NAME` or `NAME:ARGUMENT`."""

    engine: str
    argument: str | None = None
    options: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        if isinstance(data, str):
            engine, _, argument = data.partition(":")
            return {"engine": engine, "argument": argument or None}
        return data

    def __str__(self) -> str:
        return f"{self.engine}:{self.argument}" if self.argument else self.engine


class Captions(Strict):
    files: dict[str, OneOrMore] = {}  # By split. Under "all", a file's rows name their own splits.
    field: str | None = None  # The column that holds the caption, if its name is unusual.
    image_field: str | None = None  # Likewise for the column that names the image.


class Images(Strict):
    folders: dict[str, OneOrMore] = {}  # By split. Those under "all" serve every split.
    rotations: OneOrMore = []  # Open Images' CSV files with a Rotation column.


class VariantSpec(Strict):
    ocr: OneOrMore  # Names under the manifest's `ocr`.
    objects: EngineSpec | None = None  # Replaces the manifest's `objects` for this variant.


class Manifest(Strict):
    format: int = FORMAT
    captions: Captions = Captions()
    images: Images = Images()
    ocr: dict[Name, EngineSpec] = {"rapidocr": EngineSpec(engine="rapidocr")}
    objects: EngineSpec = EngineSpec(engine="detr")
    fasttext: str | None = None  # A .bin file or a Hugging Face repository; without it, one is trained.
    variants: dict[Name, VariantSpec] = {}

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        if DEFAULT_VARIANT not in self.variants:
            self.variants = {DEFAULT_VARIANT: VariantSpec(ocr=list(self.ocr)), **self.variants}
        for name, variant in self.variants.items():
            for source in variant.ocr:
                if source not in self.ocr:
                    raise ValueError(
                        f'variant "{name}" uses "{source}", which ocr lacks. {suggest(source, self.ocr)}'
                    )
        return self
