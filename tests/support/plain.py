"""Repositories of tiny Python models, which start in a moment, and clients that load them."""

import itertools
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from tritonpipe import Client, TritonpipeError

_TENSORS = """
name: "{name}"
max_batch_size: 8
input {{ name: "X" data_type: TYPE_INT64 dims: [1] }}
output {{ name: "Y" data_type: TYPE_INT64 dims: [1] }}
"""
_MODEL = """\
import os, time
import triton_python_backend_utils as triton
{top}

class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request.inputs()[0].as_numpy()) for request in requests]

    def answer(self, x):
        {first}
        return triton.InferenceResponse([triton.Tensor("Y", {formula})])
"""
_STEP = """
step {{
  model_name: "{}" model_version: -1
  input_map {{ key: "X" value: "{}" }} output_map {{ key: "Y" value: "{}" }}
}}"""


def model(repository, name, formula="x", *, top="", first="", config="dynamic_batching {}"):
    """Y is `formula`. `top` runs when it loads, and `first` before each answer."""
    text = _TENSORS.format(name=name) + f'backend: "python"\n{config}\n'
    _write(repository / name, text + "instance_group { kind: KIND_CPU }\n")
    code = _MODEL.format(top=top, first=first, formula=formula)
    (repository / name / "1" / "model.py").write_text(code)
    return repository


def chain(repository, name, *members):
    wires = itertools.pairwise(["X", *(f"after_{member}" for member in members[:-1]), "Y"])
    steps = "".join(_STEP.format(m, *pair) for m, pair in zip(members, wires, strict=True))
    text = f'platform: "ensemble"\nensemble_scheduling {{{steps}\n}}\n'
    _write(repository / name, _TENSORS.format(name=name) + text)
    return repository


def _write(folder, config):
    (folder / "1").mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(config)


def ask(client, name, x):
    return int(client.infer(name, {"X": np.int64([[x]])})["Y"][0, 0])


def triton_of(server):
    [found] = [p for p in psutil.Process(server.process.pid).children() if p.name() != "sh"]
    return found


def stages_of(server):
    """Each Python model's process, by the model's name."""
    found = {}
    for child in triton_of(server).children():
        try:
            found[child.cmdline()[1].split("/")[-3]] = child
        except (psutil.Error, IndexError):  # It has just ended.
            continue
    return found


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def files_of(process):
    """What `serve` keeps in shared memory and in the temporary folder."""
    folders = (Path("/dev/shm"), Path(tempfile.gettempdir()))
    return [path for folder in folders for path in folder.glob(f"tritonpipe_{process.pid}_*")]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Load:
    """What `call(client, number)` gave, counted; each call has a number of its own."""

    def __init__(self, call, clients):
        self._call, self._numbers = call, itertools.count(1)
        self._seen = [[] for _ in range(clients)]
        self.stopping = threading.Event()

    @property
    def outcomes(self):
        return Counter(outcome for seen in self._seen for outcome in list(seen))

    def wait_for_every_client(self):
        """Until each has finished a call that it began from now on."""
        before = [len(seen) + 1 for seen in self._seen]
        until(lambda: all(len(seen) > n for seen, n in zip(self._seen, before, strict=True)))

    def run(self, index, client):
        with client:
            while not self.stopping.wait(0.02):
                try:
                    self._seen[index].append(self._call(client, next(self._numbers)))
                except TritonpipeError as error:
                    self._seen[index].append(repr(error))


@contextmanager
def under_load(urls, call, clients=16, **options):
    load = Load(call, clients)
    threads = [
        threading.Thread(target=load.run, args=(index, Client(url, **options)), daemon=True)
        for index, url in zip(range(clients), itertools.cycle(urls))
    ]
    for thread in threads:
        thread.start()
    try:
        load.wait_for_every_client()
        yield load
        load.wait_for_every_client()
    finally:
        load.stopping.set()
    until(lambda: not any(thread.is_alive() for thread in threads))
