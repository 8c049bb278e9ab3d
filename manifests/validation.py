"""Strict pydantic models whose errors read as sentences."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from lstmr.manifests.errors import InputError, suggest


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


def read_yaml(path: Path) -> Any:
    """YAML 1.2: a repeated key is an error, and `no` and `off` are words."""
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
