"""The benchmarks that need no data still run. They use inner interfaces, which change."""

import json

from click.testing import CliRunner

from benchmarks import train


def test_a_training_step_is_timed(monkeypatch):
    settings = train.load_settings
    small = ["hidden_size=8", "attention_size=8"]
    monkeypatch.setattr(train, "load_settings", lambda name, changes: settings(name, [*small, *changes]))
    options = ["--steps=1", "--rounds=1", "--no-baselines", "--json"]
    result = json.loads(CliRunner().invoke(train.main, options, catch_exceptions=False).stdout)
    assert result["seconds_per_step"] > 0
    assert result["gflop_per_step"] > 0
