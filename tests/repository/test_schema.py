"""The starter spec, the JSON Schema, and the docs that are made from the code."""

import json
import re
import runpy

import jsonschema
import pytest
import yaml

from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.errors import ConfigError
from tritonpipe.repository.schema import spec_schema
from tritonpipe.repository.spec_file import load_spec

SCHEMA = jsonschema.Draft202012Validator(spec_schema())


def test_the_committed_schema_and_docs_are_up_to_date():
    files = runpy.run_path(ROOT / "scripts" / "regenerate.py")["generated"]()
    assert {"pipelines.schema.json", "spec.md", "editing.md"} <= {path.name for path in files}
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run: python scripts/regenerate.py"


def test_the_reference_has_a_table_for_every_part_of_the_schema():
    tables = re.findall(r"generated: keys (\w+)", (ROOT / "docs" / "spec.md").read_text())
    assert sorted(tables) == sorted(spec_schema()["$defs"])


@pytest.mark.parametrize("path", [ROOT / "pipelines.yaml", *sorted(ROOT.glob("examples/*/pipe*"))])
def test_the_schema_accepts_every_example(path):
    SCHEMA.check_schema(SCHEMA.schema)
    SCHEMA.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ("task: detection, model: m, input_size: 300, mean: 0.5, head: auto", True),
        ("task: fill-mask, model: m, after: {function: 'm:f', outputs: {N: INT32}}", True),
        ("combine: [b, c]", True),
        ("task: detection, model: m, treshold: 1", False),
        ("task: detection, model: m, score_threshold: 2", False),
        ("task: detection, model: m, head: yolo", False),
        ("task: detection, model: m, std: 0", False),
        ("task: detection", False),
        ("task: sing, model: m", False),
        ("task: fill-mask, model: m, top_k: 1", False),
        ("task: fill-mask, model: m, before: {inputs: TEXT}", False),
        ("combine: b", False),
    ],
)
def test_the_schema_and_the_loader_agree(spec, keys, valid):
    assert SCHEMA.is_valid(yaml.safe_load(f"pipelines: {{a: {{{keys}}}}}")) is valid
    if valid:
        spec(f"a: {{{keys}}}")
    else:
        with pytest.raises(ConfigError):
            spec(f"a: {{{keys}}}")


def test_init_writes_a_spec_with_its_schema_and_overwrites_none(tmp_path):
    assert tritonpipe("init", "new/project", cwd=tmp_path).returncode == 0
    path = tmp_path / "new" / "project" / "pipelines.yaml"
    assert list(load_spec(path).pipelines) == ["objects", "sentiment", "analyze"]
    named = re.match(r"# yaml-language-server: \$schema=(\S+)", path.read_text())[1]
    jsonschema.validate(
        yaml.safe_load(path.read_text()), json.loads(path.with_name(named).read_text())
    )
    path.write_text("mine")
    again = tritonpipe("init", cwd=path.parent)
    assert (again.returncode, path.read_text()) == (1, "mine") and "exists" in again.stderr
