import pytest

from tests.model.training.runs import setting
from tests.support import run, tiny_work


@pytest.fixture(scope="package")
def work(tmp_path_factory):
    return tiny_work(tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="package")
def finished(work):
    result = run("train", work, "--run", "finished", *setting())
    assert "The preset is plus-small, since" in result.stderr
    return work / "runs" / "finished"
