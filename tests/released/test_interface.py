"""The names, arguments, commands and flags of the release are still there."""

import sys
from pathlib import Path
from unittest import mock

import pytest

import tritonpipe
from tests.released.interface import broken_entries

LISTING = (Path(__file__).parent / "abc1beb" / "interface.txt").read_text()


@pytest.fixture(autouse=True)
def backend_module(monkeypatch):
    """tritonpipe.stages.backend imports a module that only Triton's own processes have."""
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", mock.Mock())
    yield
    sys.modules.pop("tritonpipe.stages.backend", None)


def test_the_released_interface_still_holds():
    assert broken_entries(LISTING) == []


def test_a_removed_export_is_reported(monkeypatch):
    monkeypatch.delattr(tritonpipe, "LabelScore")
    monkeypatch.setattr(tritonpipe, "__all__", set(tritonpipe.__all__) - {"Entity"})
    found = broken_entries(LISTING)
    assert {"tritonpipe.LabelScore: is gone", "tritonpipe.Entity: is not in __all__"} <= set(found)


@pytest.mark.parametrize(
    ("today", "problems"),
    [
        (lambda a, b=0, *, c=0: None, []),
        (lambda a=0, b=0, new=0, c=0, *, newer=0: None, []),
        (lambda a, b=0, **options: None, []),
        (lambda a, b=0: None, ["c is gone"]),
        (lambda a, renamed=0, *, c=0: None, ["b is gone"]),
        (lambda a, b=0, /, *, c=0: None, ["a is gone", "b is gone", "a is now required"]),
        (lambda b=0, a=0, *, c=0: None, ["a has moved", "b has moved"]),
        (lambda a, new=0, b=0, *, c=0: None, ["b has moved"]),
        (lambda a, *, b=0, c=0: None, ["b has moved"]),
        (lambda a, b, *, c=0: None, ["b is now required"]),
        (lambda a, b=0, *, c=0, new: None, ["new is now required"]),
    ],
)
def test_arguments_may_only_gain_optional_ones(monkeypatch, today, problems):
    monkeypatch.setattr(tritonpipe.Client, "example", today, raising=False)
    assert broken_entries("tritonpipe.Client.example(a, b=..., *, c=...)") == [
        f"tritonpipe.Client.example: argument {problem}" for problem in problems
    ]


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("tritonpipe.stages.absent.Absent", "is gone"),
        ("tritonpipe.Detection.absent", "is gone"),
        ("tritonpipe.Client.detect(self, image, *, absent=...)", "argument absent is gone"),
        ("tritonpipe.InvalidInput extends builtins.OSError", "no longer extends builtins.OSError"),
        ("$ tritonpipe absent", "is gone"),
        ("$ tritonpipe render [--out=X]\n    [--absent]", "--absent is gone"),
        ("$ tritonpipe render [FOLDER]", "FOLDER is gone"),
        ("$ tritonpipe render [--out]", "--out now takes a value"),
        ("$ tritonpipe render [--force=X]", "--force now takes no value"),
        ("$ tritonpipe render [--out=X]...", "--out no longer repeats"),
        ("$ tritonpipe stream [--dialect=ndjson|absent]", "--dialect no longer takes absent"),
        ("$ tritonpipe video [SOURCES]...", "sources is now required"),
    ],
)
def test_an_entry_that_does_not_hold_is_reported(entry, problem):
    [found] = broken_entries(entry)
    assert found.endswith(f": {problem}")
