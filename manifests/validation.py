"""Strict pydantic models whose errors read as sentences."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from lstmr.manifests.errors import InputError, suggest

MAX_DEPTH = 30


class Strict(BaseModel):
    """A model that refuses unknown keys and suggests the right one."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(f'unknown key "{key}". {suggest(str(key), cls.model_fields)}')
        return data

    @classmethod
    def parse(cls, data: object, place: object) -> Self:
        """Validate `data`; `place` says where the user wrote it."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            lines = []
            for problem in error.errors():
                key = ".".join(map(str, problem["loc"]))
                cause = problem["msg"].removeprefix("Value error, ")
                if problem["type"] in ("model_type", "dict_type"):
                    cause = f"{problem['input']!r:.60} is not what belongs here; see docs/manifest.md"
                    cause = "it has no value" if problem["input"] is None else cause
                lines.append(f"{place}, {key}: {cause}" if key else f"{place}: {cause}")
            raise InputError("\n".join(lines)) from None


def dates_as_text(constructor: Any) -> Any:
    """YAML 1.2 has no dates, and a folder may well be named 2024-01-31."""
    own: Any = type(constructor.__name__, (constructor,), {})
    own.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    return own


def read_yaml(path: Path) -> Any:
    """YAML 1.2: a repeated key is an error, and `no` and `off` are words."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = dates_as_text(reader.Constructor)
    too_deep = InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
    try:
        level = [data := reader.load(path.read_bytes())]
    except RecursionError:
        raise too_deep from None
    except (YAMLError, ValueError, TypeError, KeyError) as error:  # The last three come from tagged values.
        raise InputError(f"{path} is not valid YAML: {error}") from None
    for _ in range(MAX_DEPTH):  # Each container once per level, as an alias may refer to itself.
        containers = {id(each): each for each in level if isinstance(each, dict | list)}.values()
        level = [
            value for each in containers for value in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise too_deep
    return data
