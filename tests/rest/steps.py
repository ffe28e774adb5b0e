"""Custom steps for the tests' pipelines."""

import time
from pathlib import Path

from tritonpipe import InvalidInput


def gate(text: str) -> str:
    """`hold FOLDER` makes the file `held` there, and waits for the file `go`."""
    if text == "refuse":
        raise InvalidInput("not this one")
    if text == "crash":
        raise KeyError("a secret")
    if text.startswith("hold "):
        folder = Path(text.removeprefix("hold "))
        (folder / "held").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
    return text


def extras(detections) -> tuple[bytes, list[int], float]:
    return b"\xff\x00", [found.class_id for found in detections.detections], float("nan")
