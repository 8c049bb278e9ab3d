import logging

import pytest


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lstmr"), "propagate", True)
    return caplog
