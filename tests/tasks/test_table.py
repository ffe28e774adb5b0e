"""A task is its file and its table entry: one can be added, and one removed, with no more."""

import json
import shutil
import subprocess
import sys

import pytest
import transformers

import tritonpipe
from tests.support import ROOT
from tests.support.tiny_texts import save_text_model
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import CLASSIFIER
from tritonpipe.tasks.text import text_tasks

# The example of docs/architecture.md.
EXAMPLE = (ROOT / "docs" / "architecture.md").read_text().split("```python\n")[1].split("```")[0]
USE = """
import importlib, json, pkgutil, tritonpipe
from tritonpipe.repository.schema import spec_schema
from tritonpipe.tasks import TASKS
from tritonpipe.testing import load_stage

for package in ("cli", "client", "repository", "stream", "bench"):
    for module in pkgutil.walk_packages([f"tritonpipe/{package}"], f"tritonpipe.{package}."):
        importlib.import_module(module.name)

tokens = load_stage("sure_tokenizer")(TEXT=["good film"])
cut = tokens.pop("truncated")
logits = load_stage("sure_classifier")(**tokens)
reply = load_stage("sure_margins")({"top_n": 3}, truncated=cut, **logits)
print(json.dumps({
    "tasks": spec_schema()["properties"]["pipelines"]["additionalProperties"]["properties"],
    "result": repr(TASKS["margin"].result.from_json(reply["RESULT"][0, 0])),
    "json": json.loads(reply["RESULT"][0, 0]),
}))
"""


def test_a_copy_with_one_task_added_and_one_removed_works(tmp_path):
    package = shutil.copytree(ROOT / "backends_src" / "tritonpipe", tmp_path / "tritonpipe")
    (package / "tasks" / "fill_mask.py").unlink()
    (package / "tasks" / "margin.py").write_text(EXAMPLE)
    table = package / "tasks" / "__init__.py"
    entries = '"fill-mask": "fill_mask.FillMask"', '"margin": "margin.MarginTask"'
    table.write_text(table.read_text().replace(*entries))
    folder = save_text_model(tmp_path / "model", num_labels=3)
    spec = "pipelines:\n  sure: {task: margin, model: model, scale: 10}"
    (tmp_path / "pipelines.yaml").write_text(spec)

    said = json.loads(subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path))

    assert said["tasks"]["task"]["enum"] == [*list(TASKS)[:-1], "margin"]
    assert said["result"].startswith("Margin(")
    classify = transformers.pipeline("text-classification", str(folder), device="cpu")
    best, second, _ = classify("good film", top_k=None, function_to_apply="none")
    assert said["json"]["margin"] == pytest.approx(10 * (best["score"] - second["score"]), abs=1e-3)


def test_a_result_is_typed_by_its_task_whatever_other_keys_it_has():
    text = '{"labels": [], "entities": [], "masks": [], "truncated": false}'
    classifiers = [name for name, task in text_tasks().items() if task.kind is CLASSIFIER]
    types = {name: type(CLASSIFIER.read(text, TASKS[name])) for name in classifiers}
    assert types == {
        "text-classification": tritonpipe.Classification,
        "token-classification": tritonpipe.Entities,
        "zero-shot-classification": tritonpipe.Classification,
        "fill-mask": tritonpipe.Fillers,
    }


@pytest.mark.parametrize("task", [None, TASKS["text-classification"]])
def test_a_result_that_its_task_does_not_explain_is_read_as_another_tasks(task):
    assert CLASSIFIER.read('{"masks": [], "truncated": true}', task) == tritonpipe.Fillers((), True)
    with pytest.raises(ValueError, match="expected the JSON that a text pipeline gives"):
        CLASSIFIER.read("[]", task)
