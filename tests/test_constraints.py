"""`make demo` and `make test` install through constraints.txt, so it must keep up with setup.cfg."""

import re
from configparser import ConfigParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def pin_lines():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def test_pins_are_plain_names_and_versions():
    assert [line for line in pin_lines() if not re.fullmatch(r"[a-z0-9-]+==[a-z0-9.]+", line)] == []


def test_every_declared_dependency_is_pinned_within_its_range():
    setup = ConfigParser(inline_comment_prefixes="#")
    setup.read(ROOT / "setup.cfg")
    lists = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    pins = dict(line.split("==") for line in pin_lines())
    for requirement in (Requirement(line) for each in lists for line in each.splitlines() if line):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"{requirement} has the pin {pin}. Run make constraints."
