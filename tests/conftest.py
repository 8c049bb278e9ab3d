import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(os.environ.get("LSTMR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real data: set LSTMR_TEST_DATA to its folder")
    return folder


def pytest_make_parametrize_id(val, argname):
    """Keeps file contents out of test names, which parallel workers must agree on: gzip stores the time."""
    return argname if isinstance(val, bytes) or (isinstance(val, str) and len(val) > 60) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("detectron2") and not find_spec("detectron2"):
        pytest.skip("needs detectron2: see environment.yml")
    if re.search(r"tesseract|run\[(engines|tutorial)", item.name) and not shutil.which("tesseract"):
        pytest.skip("needs tesseract")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has all but a GPU, so there a skip means that something was not installed."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
