"""Acting on a module when it is imported."""

import sys
from importlib import import_module

from tt_opt.triton_plugin.import_hooks import after_import


def test_every_action_on_a_module_runs_once_and_in_order(tmp_path, monkeypatch):
    (tmp_path / "watched_twice.py").write_text("seen = []")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    after_import("watched_twice", lambda module: module.seen.append("first"))
    after_import("watched_twice", lambda module: module.seen.append("second"))
    seen = import_module("watched_twice").seen
    after_import("watched_twice", lambda module: module.seen.append("late"))
    assert seen == ["first", "second", "late"]
