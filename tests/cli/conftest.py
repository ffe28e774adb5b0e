"""Runs commands in this process, against a stand-in whose answers follow from their inputs."""

import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.stand_in import StandIn
from tritonpipe import cli


@dataclass
class Done:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def stand_in(monkeypatch):
    transport = StandIn()
    monkeypatch.setattr("tritonpipe.client.client._transport", lambda *settings: transport)
    return transport


@pytest.fixture
def run(stand_in, monkeypatch, tmp_path, capsys):
    """In an empty folder. `stdin` is the name of a file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *handling: None)

    def command(*arguments, stdin=None):
        Path("nothing").touch()
        monkeypatch.setattr(sys, "argv", ["tritonpipe", *arguments, "--url=http://127.0.0.1:1"])
        with Path(stdin or "nothing").open() as stream, pytest.raises(SystemExit) as stop:
            monkeypatch.setattr(sys, "stdin", stream)
            cli.main()
        return Done(stop.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def written():
    """The rows of a file: lists of cells with the header first, or JSON objects."""

    def read(name):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            if name.endswith(".jsonl"):
                return [json.loads(line) for line in file]
            return list(csv.reader(file, delimiter="\t" if name.endswith(".tsv") else ","))

    return read
