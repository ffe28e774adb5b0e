"""Counts on a street video whose crossings are known from its labels."""

import json

import numpy as np
import pytest
import yaml

from tests.support.server import tritonpipe
from tritonpipe import Detection, Detections
from tritonpipe.vision.counting import ObjectCounter
from tritonpipe.vision.framing import Size
from tritonpipe.vision.regions import Line

TRUE_CROSSINGS = {160: 1, 240: 1, 320: 2, 400: 3, 480: 6}


def both_ways(lines):
    return {
        int(x): sum(n for by_label in ways.values() for n in by_label.values())
        for x, ways in lines.items()
    }


def test_the_labelled_tracks_give_the_true_counts(data):
    rows = np.loadtxt(data / "mot" / "TUD-Stadtmitte" / "gt.txt", delimiter=",")
    lines = {str(x): Line.of((x, 0, x, 480)) for x in TRUE_CROSSINGS}
    counter = ObjectCounter(lines, {}, Size(480, 640))
    for number in np.unique(rows[:, 0]):
        found = [
            Detection("person", 0, 1, (x, y, x + width, y + height), track_id=int(track_id))
            for track_id, x, y, width, height in rows[rows[:, 0] == number, 1:6]
        ]
        counter.update(Detections(640, 480, tuple(found)), number / 25, 1 / 25)
    assert both_ways(counter.crossings()) == TRUE_CROSSINGS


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
    counted = both_ways(json.loads(done.stdout.splitlines()[-1])["lines"])
    assert counted == pytest.approx(TRUE_CROSSINGS, abs=1)
