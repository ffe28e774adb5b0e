"""The shown calls are run, and must send what the console sent."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support.pictures import encoded, noise
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, Kind
from tritonpipe.console.form_state import FormState
from tritonpipe.console.target import Target

AWKWARD = 'it\'s "$HOME" `date` $(date) \\n \\\nEOF\n!! %s é\N{GRINNING FACE}'

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


def run_form(server, file_store, name, entries, key=None):
    connection = ConnectionState(Target.at(server.url, server.metrics, key)).choose(name, "")
    state = FormState(connection.model, file_store)
    held = [entries.get(tensor.name, Entry(Kind.TEXT)) for tensor in connection.model.inputs]
    state.run(connection, held, state.start)
    assert not state.status.failed, state.status
    return state


def pasted(state, folder, **variables):
    """What each prints. Python's goes to the prompt, which is stricter than a file."""
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "check": True}
    curl = subprocess.run(["sh"], input=state.curl.encode(), **options)
    python = subprocess.run([sys.executable, "-i"], input=state.python.encode(), **options)
    assert b"Error" not in python.stderr, python.stderr
    return json.loads(curl.stdout), python.stdout.decode()


def assert_all_agree(state, folder):
    digest = state.scene.outputs["digest"].item().decode()
    curl, python = pasted(state, folder)
    assert curl["outputs"][0]["data"] == [digest]
    assert digest in python
    return digest


@pytest.fixture
def photo(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    (path := tmp_path / "my 'photo' $1.jpg").write_bytes(encoded(noise(40, 60), "JPEG", exif=exif))
    return path


def test_text_and_numbers_are_written_out_and_stay_as_typed(console_server, file_store, tmp_path):
    entries = {
        "text": Entry(Kind.TEXT, AWKWARD),
        "flags": Entry(Kind.NUMBERS, "true false"),
        "ids": Entry(Kind.NUMBERS, f"1 {2**62 + 1}"),
    }
    state = run_form(console_server, file_store, "digest", entries)
    sent = [("flags", [[True, False]]), ("ids", [[1, 2**62 + 1]]), ("text", [[AWKWARD.encode()]])]
    assert assert_all_agree(state, tmp_path) == hashlib.sha256(repr(sent).encode()).hexdigest()
    assert '"data": [true, false]' in state.curl


def test_a_picture_as_base64_is_read_from_its_file(console_server, file_store, tmp_path, photo):
    entries = {"text": Entry(Kind.TEXT, AWKWARD), "image": Entry(Kind.BASE64, file=photo)}
    state = run_form(console_server, file_store, "digest", entries)
    assert_all_agree(state, tmp_path)
    assert "$(base64 < " in state.curl


def test_what_json_cannot_hold_briefly_goes_as_binary(console_server, file_store, tmp_path, photo):
    (clear := tmp_path / "clear.png").write_bytes(encoded(np.dstack([noise(9, 9)] * 2)[..., :4]))
    entries = {
        "image": Entry(Kind.FILE, file=photo),
        "encoded": Entry(Kind.FILE, file=photo),
        "pixels": Entry(Kind.BGR, file=clear),
        "planes": Entry(Kind.IMAGENET, file=photo),
        "grey": Entry(Kind.UNIT, file=photo),
        "half": Entry(Kind.NUMBERS, "0.1 2"),
        "ids": Entry(Kind.NUMBERS, " ".join(map(str, range(1000)))),
    }
    assert_all_agree(run_form(console_server, file_store, "digest", entries), tmp_path)


@pytest.mark.parametrize("count", [3, 1000])
def test_a_server_that_takes_only_json_gets_that_and_the_key_from_the_environment(
    plain, file_store, tmp_path, count
):
    state = run_form(
        plain, file_store, "sum", {"x": Entry(Kind.NUMBERS, "2 " * count)}, key="secret"
    )
    assert "secret" not in state.curl + state.python
    plain.seen.clear()
    curl, python = pasted(state, tmp_path, TRITONPIPE_API_KEY="pasted")
    assert curl["outputs"][0]["data"] == [2 * count]
    assert python.endswith(f"total [{2 * count}]\n")
    assert [headers["x-api-key"] for _, headers in plain.seen] == ["pasted", "pasted"]


def test_the_file_store_keeps_only_the_latest_files(file_store):
    files = [file_store.keep("../a b.png", bytes([number])) for number in range(40)]
    assert [file.exists() for file in files] == [False] * 8 + [True] * 32
    assert files[-1].name == "_a_b.png"
