"""Who runs in each work, and who is compared with whom."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import bare
import contenders as start
import peers
from tritonpipe.machine import cores
from works import Work

BF16, FP32, CUDA = "cpu-bf16", "cpu-fp32", "cuda"
"""The kinds of machine: a CPU with native BF16, one without, and a GPU."""
CPUS = (BF16, FP32)


@dataclass(frozen=True)
class Entrant:
    name: str
    start: Callable[[Work, Path, str], AbstractContextManager[start.Contender]]
    """Takes the work, the data folder and the device."""
    package: str = "torch"
    """The library whose version is reported."""
    kinds: tuple[str, ...] = (*CPUS, CUDA)


def _in_process(
    name: str, make: Callable, package: str, kinds: tuple[str, ...] = CPUS, **settings: object
) -> Entrant:
    return Entrant(
        name, partial(start.no_server, partial(make, **settings), package), package, kinds
    )


def _infinity(name: str, precision: str, onnx_file: str | None = None) -> Entrant:
    return Entrant(name, partial(start.infinity, onnx_file, precision), "infinity-emb", CPUS)


_ALL = Entrant.kinds
OURS = Entrant("tritonpipe", start.ours)
OURS_FP32 = Entrant("tritonpipe in FP32", partial(start.ours, precision="fp32"), kinds=(BF16, CUDA))
OURS_INT8 = Entrant("tritonpipe, `int8`", partial(start.ours, precision="int8"), kinds=CPUS)
OURS_TWICE = Entrant("tritonpipe, `instances: 2`", partial(start.ours, instances=2), kinds=CPUS)
RENDERED = Entrant(
    "tritonpipe, with `serve --repo`", partial(start.ours, rendered=True), kinds=CPUS
)
REST = Entrant("tritonpipe over REST", start.our_rest)
REST_INT8 = Entrant(f"{REST.name}, `int8`", partial(start.our_rest, precision="int8"), kinds=CPUS)
REST_FLOATS = Entrant(f"{REST.name}, as JSON floats", partial(start.our_rest, encoding="float"))

BARE_DETECTOR = _in_process("our bare network, in process", bare.detector, "torch", _ALL)
BARE_TEXT = _in_process(BARE_DETECTOR.name, bare.text_classifier, "torch", _ALL)
PIPELINE_DETECTOR = _in_process(
    "transformers' pipeline, in process", peers.detection_pipeline, "transformers", _ALL
)
PIPELINE_TEXT = _in_process(PIPELINE_DETECTOR.name, peers.text_pipeline, "transformers", _ALL)
PLAIN = Entrant("plain Triton ensemble", partial(start.plain_triton, batching=False))
BATCHED = Entrant("the same with dynamic batching", partial(start.plain_triton, batching=True))
LITSERVE = Entrant("LitServe", start.litserve, "litserve", CPUS)

OPENVINO_DETR = _in_process("OpenVINO", peers.openvino_detr, "openvino")
OPENVINO_TEXT = _in_process("OpenVINO", peers.openvino_classifier, "openvino")
ULTRALYTICS = (
    _in_process("Ultralytics", peers.ultralytics, "ultralytics", callers=1),
    _in_process("Ultralytics, two callers", peers.ultralytics, "ultralytics", callers=2),
)
LITERT = (
    _in_process(
        "LiteRT, an interpreter a core", peers.litert, "ai-edge-litert", interpreters=cores()
    ),
    _in_process("LiteRT, one interpreter", peers.litert, "ai-edge-litert", interpreters=1),
)
SENTENCE_TRANSFORMERS = tuple(
    _in_process(name, peers.sentence_transformer, "sentence-transformers", kinds, precision=each)
    for name, each, kinds in (
        ("sentence-transformers", "fp32", _ALL),
        ("sentence-transformers in BF16", "bf16", (BF16, CUDA)),
    )
)
INFINITY = (
    _infinity("Infinity, ONNX", "fp32", "model.onnx"),
    _infinity("Infinity, int8 ONNX", "int8", "model_quantized.onnx"),
    _infinity("Infinity, torch", "fp32"),
)
LOOP = _in_process("a plain loop", peers.cascade_loop, "onnxruntime", _ALL)


@dataclass(frozen=True)
class Match:
    """A row of the README's table: ours beside the fastest of these peers."""

    title: str
    work: str
    peers: tuple[Entrant, ...]
    ours: tuple[Entrant, ...] = (OURS,)
    """At the default precision, then any other."""


MATCHES = (
    Match("DETR-R50", "detr", (OPENVINO_DETR,)),
    Match("DistilBERT", "distilbert", (OPENVINO_TEXT,), (OURS, OURS_INT8)),
    Match("YOLOv8n, int8 ONNX", "yolov8", ULTRALYTICS),
    Match("SSD-MobileNet", "ssd", LITERT, (OURS, OURS_INT8)),
    Match("MiniLM embeddings", "minilm", SENTENCE_TRANSFORMERS, (OURS, OURS_INT8)),
    Match("The same, over REST", "minilm", INFINITY, (REST, REST_INT8)),
    Match("YOLOX, then ResNet-50", "cascade", (LOOP,)),
)
_SERVERS = (PLAIN, BATCHED, LITSERVE)
OTHERS = {
    "detr": (OURS_TWICE, OURS_FP32, BARE_DETECTOR, PIPELINE_DETECTOR, *_SERVERS),
    "distilbert": (OURS_FP32, BARE_TEXT, PIPELINE_TEXT, *_SERVERS),
    "ssd": (RENDERED, BARE_DETECTOR, *_SERVERS),
    "minilm": (OURS_FP32, REST_FLOATS),
}
"""Those that `--strongest` leaves out."""


def entrants(work: Work, kind: str, strongest: bool) -> list[Entrant]:
    matched = [each for it in MATCHES if it.work == work.name for each in (*it.ours, *it.peers)]
    others = () if strongest else OTHERS.get(work.name, ())
    return [each for each in (*matched, *others) if kind in each.kinds]
