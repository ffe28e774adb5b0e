"""What `precision: int8` costs published models on whole data sets, as `eval` compares it."""

import json

import pytest
import yaml

from tests.support.server import tritonpipe

pytestmark = [pytest.mark.slow, pytest.mark.server]

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
COCO = ("--annotations=coco/instances.json", "--images=coco/images")


@pytest.mark.parametrize(
    ("task", "model", "files", "figure", "least", "allowed"),
    [
        # The least are those of transformers, sentence-transformers and LiteRT.
        ("text-classification", DISTILBERT, ["--file=sst2/dev.tsv"], "accuracy", 0.91, 0.005),
        ("text-embedding", MINILM, ["--file=stsb/dev.csv"], "spearman", 0.867, 0.005),
        ("detection", "{data}/ssd/ssd_mobilenet_v1.tflite", COCO, "ap", 0.184, 0.01),
    ],
)
def test_int8_costs_little(tmp_path, data, task, model, files, figure, least, allowed):
    keys = {"task": task, "model": model.format(data=data)}
    keys |= {"labels": str(data / "ssd" / "labels.txt")} if task == "detection" else {}
    spec = tmp_path / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"it": keys}}))
    done = tritonpipe("eval", *files, "--spec", spec, "--precision=fp32,int8", "--json", cwd=data)
    fp32, int8 = map(json.loads, done.stdout.splitlines())
    assert (fp32["precision"], int8["precision"]) == ("fp32", "int8")
    assert done.stderr.index("fp32 on cpu") < done.stderr.rindex("int8 on cpu")
    assert fp32[figure] >= least
    assert int8[figure] >= fp32[figure] - allowed
