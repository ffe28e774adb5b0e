import json
import os
import signal
import subprocess
import threading
import time
from functools import cache

import numpy as np
import psutil
import pytest
import torch
import transformers

from tests.support.server import COMMAND, Server, tritonpipe

MODELS = {
    "relevance": ("AutoModelForSequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "people": ("AutoModelForTokenClassification", "dslim/bert-base-NER"),
    "gaps": ("AutoModelForMaskedLM", "distilbert/distilbert-base-uncased"),
}
GOOD = {"request_id": "good", "token_ids": [101, 2307, 102], "attention_mask": [1, 1, 1]}
GOOD_LINE = json.dumps(GOOD).encode() + b"\n"


@cache
def reference(model):
    kind, name = MODELS[model]
    return getattr(transformers, kind).from_pretrained(name).requires_grad_(False)


def logits(model, request):
    inputs = {
        name.replace("token_ids", "input_ids"): torch.tensor([value])
        for name, value in request.items()
        if name != "request_id" and (model, name) != ("gaps", "token_type_ids")
    }
    return reference(model)(**inputs).logits[0].numpy()


def varied(lengths):
    rng = np.random.default_rng(0)
    for length in lengths:
        ids = [101, *rng.integers(1000, 20000, length - 2).tolist(), 102]
        plain = {"request_id": "é漢", "token_ids": ids, "attention_mask": [1] * length}
        yield plain
        yield plain | {"attention_mask": [0, 0] + [1] * (length - 2), "request_id": 7}
        yield plain | {"attention_mask": [1] * (length - 2) + [0, 0]}
        yield plain | {"token_type_ids": [0, 0] + [1] * (length - 2)}
        yield plain | {"position_ids": list(range(5, 5 + length))}


def command(server, *arguments):
    return [*COMMAND, "stream", "--model=relevance", "--url", f"grpc://{server.grpc}", *arguments]


def piped(server, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command(server, *arguments), bufsize=0, **pipes)


def stream(server, data, *arguments):
    return tritonpipe(*command(server, *arguments)[len(COMMAND) :], input=data)


def replies(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("model", "lengths"), [("relevance", (4, 11, 32, 53)), ("people", (4, 11)), ("gaps", (5,))]
)
def test_logits_are_those_of_transformers_in_request_order(text_server, model, lengths):
    requests = list(varied(lengths))
    lines = [json.dumps(request, ensure_ascii=False) for request in requests]
    done = stream(text_server, "\r\n\r\n".join(lines).encode("utf-8-sig"), "--model", model)
    assert (done.returncode, done.stderr) == (0, "")
    for request, reply in zip(requests, replies(done), strict=True):
        expected = logits(model, request)
        assert reply["request_id"] == request["request_id"]
        np.testing.assert_allclose(reply["predictions"], expected.ravel(), rtol=0, atol=1e-4)
        assert reply.get("tokens") == (expected.argmax(1).tolist() if expected.ndim == 2 else None)


def test_each_bad_line_gets_one_error_in_its_place(text_server):
    bad = {
        "not valid JSON": '{"request_id": "x", ',
        "attention_mask is missing": {"attention_mask": None},
        "attention_mask has 2 values, but token_ids has 3": {"attention_mask": [1, 1]},
        "not empty": {"token_ids": []},
        "whole numbers, got 1.5": {"token_ids": [101, 1.5, 102]},
        "whole numbers, got true": {"token_ids": [101, True, 102]},
        "out of range": {"token_ids": [101, 10**30, 102]},
        "token_ids[0]: expected 0 to 30521": {"token_ids": [101, 30522, 102]},
        "token_type_ids[0]: expected 0 to 1": {"token_type_ids": [0, 2, 0]},
        "position_ids[0]: expected 0 to 511": {"position_ids": [0, 1, 512]},
        "1 to 512 tokens": {"token_ids": [1] * 513, "attention_mask": [1] * 513},
        "too long": " ".join(["1"] * 2**20),
    }
    lines = [line if isinstance(line, str) else json.dumps(GOOD | line) for line in bad.values()]
    done = stream(text_server, b"".join(line.encode() + b"\n" + GOOD_LINE for line in lines))
    found = replies(done)
    assert (done.returncode, len(found)) == (1, 2 * len(bad))
    for number, ((cause, line), reply) in enumerate(zip(bad.items(), found[::2], strict=True)):
        assert reply["error"].startswith(f"line {2 * number + 1}: ")
        assert cause in reply["error"]
        assert reply["request_id"] == (None if isinstance(line, str) else "good")
    for reply in found[1::2]:
        assert reply["predictions"] == pytest.approx(logits("relevance", GOOD), abs=1e-4)


@pytest.mark.parametrize("model", ["relevance", "people"])
def test_ml_cpp_answers_in_one_array(text_server, model):
    first, second = list(varied([6]))[:3:2]
    both = {
        "tokens": [first["token_ids"]] * 2,
        "arg_1": [r["attention_mask"] for r in (first, second)],
    }
    requests = [
        both,
        {"tokens": [1]},
        {"control": 0, "num_allocations": 3},
        *({"control": n} for n in (1, 2)),
    ]
    text = "".join(json.dumps({"request_id": str(n)} | r, indent=1) for n, r in enumerate(requests))
    found = json.loads(
        stream(text_server, text.encode(), "--dialect=ml-cpp", "--model", model).stdout
    )
    assert [reply["request_id"] for reply in found] == ["ignore", *"01234"]
    opening, result, bad, threads, ack, stats = found
    expected = np.array([logits(model, first), logits(model, second)], ndmin=3)
    np.testing.assert_allclose(result["result"]["inference"], expected, rtol=0, atol=1e-4)
    assert set(result) == {"request_id", "cache_hit", "time_ms", "result"}
    assert "tokens: expected a list" in bad["error"]["error"]
    assert opening["thread_settings"] == {"num_threads_per_allocation": 1, "num_allocations": 1}
    assert threads["thread_settings"]["num_allocations"] == 3
    assert ack["ack"] == {"acknowledged": True}
    assert 2**24 < stats["process_stats"]["memory_rss"] <= stats["process_stats"]["memory_max_rss"]


def test_a_host_that_waits_for_each_reply_is_answered_through_a_named_pipe(text_server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with piped(text_server, tmp_path / "pipe") as process:
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            for _ in range(3):
                pipe.write(GOOD_LINE)
                assert "predictions" in json.loads(process.stdout.readline())
        assert process.wait(30) == 0


def test_a_slow_reader_slows_the_intake_and_a_closed_pipe_ends_it_quietly(text_server):
    sent = []

    def feed():
        with pytest.raises(BrokenPipeError):
            while True:
                sent.append(process.stdin.write(GOOD_LINE))

    with piped(text_server) as process:
        feeder = threading.Thread(target=feed)
        feeder.start()
        process.stdout.readline()
        count = 0
        while count < (count := len(sent)):
            assert count < 10_000
            time.sleep(1)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
        feeder.join()


@pytest.mark.server
@pytest.mark.slow
def test_when_the_server_goes_away_every_request_is_answered_and_the_status_is_1(tmp_path):
    spec = tmp_path / "pipelines.yaml"
    spec.write_text(
        f"pipelines: {{relevance: {{task: text-classification, model: {MODELS['relevance'][1]}}}}}"
    )
    with Server("--spec", spec) as server, piped(server) as process:
        process.stdin.write(GOOD_LINE)
        assert "predictions" in json.loads(process.stdout.readline())
        serve = psutil.Process(server.process.pid)
        for each in [serve, *serve.children(recursive=True)]:
            each.send_signal(signal.SIGINT if each is serve else signal.SIGKILL)
        process.stdin.write(GOOD_LINE * 100)
        found = [json.loads(line) for line in process.stdout]  # Its stdin is still open.
        assert [reply["request_id"] for reply in found] == ["good"] * 100
        assert all("the server has gone away" in reply["error"] for reply in found)
        assert process.wait(30) == 1
