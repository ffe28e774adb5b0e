"""Runs us and the peers in turns on one piece of work."""

import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import contenders
import in_process
from tritonpipe import Client
from tritonpipe.bench.load import Timing
from tritonpipe.evaluation import coco
from works import Work, sentences

OURS, OURS_FP32 = "tritonpipe", "tritonpipe in FP32"
RENDERED = "tritonpipe, with `serve --repo`"
BARE, PIPELINE = "our bare network, in process", "transformers' pipeline, in process"
PLAIN, BATCHED, LITSERVE = "plain Triton ensemble", "the same with dynamic batching", "LitServe"
_GPU_CLIENTS, _GPU_ROUND = (8, 32, 128), 1024


@dataclass(frozen=True)
class Result:
    throughput: float
    latency_ms: float
    """The median, for one client."""
    accuracy: float | None
    """AP, or sentences that are right."""
    client_bound: bool


def race(work: Work, data: Path, device: str, rounds: int, accuracy: bool) -> dict[str, Result]:
    entrants = {OURS: contenders.ours(work, data, device, "auto")}
    if lowers_precision(work, device):
        entrants[OURS_FP32] = contenders.ours(work, data, device, "fp32")
    entrants[BARE] = contenders.no_server(in_process.bare_network, work, data, device)
    if work.name == "ssd" and device == "cpu":  # The one case where fitting changes the network.
        entrants[RENDERED] = contenders.ours(work, data, device, "auto", rendered=True)
    if work.name != "ssd":
        entrants[PIPELINE] = contenders.no_server(
            in_process.transformers_pipeline, work, data, device
        )
    entrants[PLAIN] = contenders.plain_triton(work, data, device, batching=False)
    entrants[BATCHED] = contenders.plain_triton(work, data, device, batching=True)
    entrants[LITSERVE] = contenders.litserve(work, data, device)

    crowds = (
        dict.fromkeys(_GPU_CLIENTS, _GPU_ROUND) if device == "cuda" else {work.clients: work.crowd}
    )
    loads, count = {1: max(work.alone, 50 * (device == "cuda")), **crowds}, len(work.items(data))
    timings: dict[str, dict[int, list[Timing]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        running = {}
        for name, entrant in entrants.items():
            print(f"{work.title}: starting {name}", file=sys.stderr)
            running[name] = stack.enter_context(entrant)
            for clients in loads:  # To warm up, with the items that the rounds come to last.
                running[name].time([(-1 - n) % count for n in range(2 * clients)], clients)
        for turn in range(rounds):
            print(f"{work.title}: round {turn + 1} of {rounds}", file=sys.stderr)
            for clients, size in loads.items():
                numbers = [(turn * size + n) % count for n in range(size)]
                for name in list(running)[:: -1 if turn % 2 else 1]:
                    timings[name][clients].append(running[name].time(numbers, clients))
        return {
            name: _result(timings[name], _accuracy(work, data, name, each) if accuracy else None)
            for name, each in running.items()
        }


def lowers_precision(work: Work, device: str) -> bool:
    from tritonpipe.networks.runtime import has_native_bf16

    return device == "cuda" or (work.name != "ssd" and has_native_bf16())


def _result(timings: dict[int, list[Timing]], accuracy: float | None) -> Result:
    if errors := [t.errors for rounds in timings.values() for t in rounds if t.errors]:
        raise RuntimeError(f"requests failed, so the figures would mean nothing: {errors[0]}")

    def throughput(rounds: list[Timing]) -> float:
        return sum(len(t.latencies) for t in rounds) / sum(t.seconds for t in rounds)

    best = max(timings.values(), key=throughput)  # Some are at their best with one at a time.
    latency = float(np.median([latency for t in timings[1] for latency in t.latencies]))
    return Result(throughput(best), latency * 1000, accuracy, any(t.client_bound for t in best))


def _accuracy(work: Work, data: Path, name: str, contender: contenders.Contender) -> float | None:
    if work.text and contender.url:
        truth = [("NEGATIVE", "POSITIVE")[int(example.label)] for example in sentences(data)]
        contender.time([n for n in range(len(truth)) if n not in contender.labels], work.clients)
        return sum(contender.labels[n] == label for n, label in enumerate(truth))
    if name not in (OURS, OURS_FP32, RENDERED):
        return None
    annotations = coco.Annotations.read(data / "coco" / "instances.json")
    paths = [data / "coco" / "images" / image.file_name for image in annotations.images]
    with Client(contender.url) as client:
        found = client.detect_many(paths, model=work.name, **coco.OPTIONS)
        return 100 * coco.score_detections(annotations, found).ap
