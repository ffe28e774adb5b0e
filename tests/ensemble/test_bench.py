import json

import pytest

from tests.support.pictures import encoded, noise
from tests.support.server import tritonpipe


def test_bench_counts_what_triton_counts(server, triton, tmp_path):
    (tmp_path / "texts.txt").write_text("Good.\nBad, and long.\n")
    before = triton.counts("sentiment_classifier")
    arguments = ("--file=texts.txt", "--concurrency=1,8", "--seconds=1", "--json")
    done = tritonpipe("bench", *arguments, "--url", f"grpc://{server.grpc}", cwd=tmp_path)
    alone, crowd = map(json.loads, done.stdout.splitlines())
    items, _ = triton.counts("sentiment_classifier") - before
    assert 0 < alone["requests"] + crowd["requests"] < items  # The rest warmed it up.
    assert alone["batch_size"] == 1 < crowd["batch_size"] <= 8
    assert crowd["p50_ms"] <= crowd["p95_ms"] <= crowd["p99_ms"]
    stages = {stage["name"].removeprefix("sentiment_"): stage for stage in alone["stages"]}
    assert set(stages) == {"tokenizer", "classifier", "labels"}
    assert 0 < stages["classifier"]["compute_ms"] < alone["p99_ms"]


@pytest.mark.parametrize("model", ["quick", "quick_pixels"])
def test_bench_prints_a_table_for_an_arrival_rate(server, model):
    done = tritonpipe("bench", "--model", model, "--rate=4", "--seconds=0.5", "--url", server.url)
    assert done.returncode == 0
    assert all(word in done.stdout for word in ("4/s", "p99", "quick_detector", "queue ms"))


def test_bench_reports_errors(server, tmp_path):
    (tmp_path / "a.png").write_bytes(picture := encoded(noise(32, 32)))
    (tmp_path / "b.png").write_bytes(picture[:20])
    arguments = ("--images=.", "--model=quick", "--concurrency=2", "--seconds=0.5", "--json")
    done = tritonpipe("bench", *arguments, "--url", server.url, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["errors"]) == (1, report["requests"] // 2)
    assert "truncated" in done.stderr
