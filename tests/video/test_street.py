"""YOLOX-Nano on a real Triton, on a street video whose crossings are known from its labels."""

import json

import pytest
import yaml

from tests.support.server import tritonpipe

TRUE_CROSSINGS = {160: 1, 240: 1, 320: 2, 400: 3, 480: 6}


@pytest.mark.slow
@pytest.mark.server
def test_each_line_is_counted_to_within_one(data, tmp_path):
    objects = {"task": "detection", "model": str(data / "models" / "yolox_nano.onnx")}
    spec = tmp_path / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"objects": objects}}))
    lines = [f"--line={x}={x},0,{x},480" for x in TRUE_CROSSINGS]
    video = data / "mot" / "TUD-Stadtmitte" / "video.mp4"
    done = tritonpipe("video", video, *lines, "--json", "--spec", spec)
    assert done.returncode == 0, done.stderr
    totals = json.loads(done.stdout.splitlines()[-1])["lines"]
    counted = {
        int(x): sum(n for by_label in ways.values() for n in by_label.values())
        for x, ways in totals.items()
    }
    print(counted)
    assert counted == pytest.approx(TRUE_CROSSINGS, abs=1)
