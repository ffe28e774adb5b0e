"""The peers that need no server. Like ours, each starts from a file's bytes or from text."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import cv2
import numpy as np
from PIL import Image

import environments
from in_process import Runner
from samples import BATCH, Found
from tritonpipe.machine import cores
from works import Work

_STREAMS = cores()


def detection_pipeline(work: Work, data: Path, device: str) -> Runner:
    import transformers

    pipeline = transformers.pipeline("object-detection", work.model, device=device)

    def run(batch: list[bytes], score_threshold: float) -> list[Found]:
        found = pipeline(Image.open(io.BytesIO(batch[0])), threshold=score_threshold)
        return [[each | {"box": list(each["box"].values())} for each in found]]

    return Runner(run)


def text_pipeline(work: Work, data: Path, device: str) -> Runner:
    import transformers

    pipeline = transformers.pipeline("text-classification", work.model, device=device)
    return Runner(
        lambda batch: [it["label"] for it in pipeline(batch, batch_size=len(batch))], batch=None
    )


def openvino_detr(work: Work, data: Path, device: str) -> Runner:
    from scipy.special import softmax

    def convert(ov: Any) -> Any:
        import torch
        import transformers

        module = transformers.AutoModelForObjectDetection.from_pretrained(work.model)
        example = {"pixel_values": torch.zeros(1, 3, 800, 1066)}
        model = ov.convert_model(module, example_input=example, input=[1, 3, -1, -1])
        steps = ov.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        pixels = steps.input().preprocess().convert_element_type(ov.Type.f32)
        pixels.mean([123.675, 116.28, 103.53]).scale([58.395, 57.12, 57.375])
        return steps.build()

    infer, precision = _openvino(work, convert)
    labels = _labels(work.model)

    def run(batch: list[bytes], score_threshold: float) -> list[Found]:
        image = _decode(batch[0])
        size = np.array(image.shape[1::-1])
        scale = min(800 / size.min(), 1333 / size.max())
        logits, boxes = (
            it[0] for it in infer(cv2.resize(image, None, fx=scale, fy=scale)[None])[:2]
        )
        scores, boxes = softmax(logits, axis=1)[:, :-1], _corners(boxes) * np.tile(size, 2)
        names = [labels[index] for index in scores.argmax(axis=1)]
        return [_found(names, scores.max(axis=1), boxes, score_threshold)]

    return Runner(run, precision, threads=_STREAMS)


def openvino_classifier(work: Work, data: Path, device: str) -> Runner:
    from huggingface_hub import hf_hub_download
    from tokenizers import BertWordPieceTokenizer

    def convert(ov: Any) -> Any:
        import torch
        import transformers

        module = transformers.AutoModelForSequenceClassification.from_pretrained(work.model)
        ids = torch.tensor([[101, 2204, 3185, 102], [101, 2919, 102, 0]])
        example = {"input_ids": ids, "attention_mask": (ids != 0).long()}
        return ov.convert_model(module, example_input=example)

    infer, precision = _openvino(work, convert)
    labels = _labels(work.model)
    tokenizer = BertWordPieceTokenizer(hf_hub_download(work.model, "vocab.txt"))
    tokenizer.enable_padding()

    def run(batch: list[str]) -> list[str]:
        ids = np.array([row.ids for row in tokenizer.encode_batch(batch)])
        [logits] = infer({"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64)})
        return [labels[index] for index in logits.argmax(axis=1)]

    return Runner(run, precision, 16, _STREAMS, sort_key=lambda text: len(tokenizer.encode(text)))


def _openvino(work: Work, convert: Callable[[Any], Any]) -> tuple[Callable[[Any], Any], str]:
    """A call that threads may share, and the precision that OpenVINO chose."""
    sys.modules["openvino_telemetry"] = None  # Without this package, OpenVINO reports nothing.
    import openvino as ov

    path = environments.FOLDER / "openvino" / ov.__version__.split("-")[0] / f"{work.model}.xml"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        ov.save_model(convert(ov), path, compress_to_fp16=False)
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(_STREAMS)}
    compiled = ov.Core().compile_model(path, "CPU", settings)
    requests = _Pool(compiled.create_infer_request() for _ in range(_STREAMS))

    def infer(inputs: Any) -> tuple[np.ndarray, ...]:
        with requests.borrow() as request:
            request.start_async(inputs, share_inputs=True)
            request.wait()
            return request.results.to_tuple()

    chosen = compiled.get_property("INFERENCE_PRECISION_HINT")
    return infer, "bf16" if chosen == ov.Type.bf16 else "fp32"


def ultralytics(work: Work, data: Path, device: str, callers: int) -> Runner:
    os.environ["YOLO_CONFIG_DIR"] = str(environments.FOLDER / "ultralytics")
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    models = _Pool(YOLO(work.source(data), task="detect") for _ in range(callers))
    options = {"iou": work.settings["iou_threshold"], "max_det": 100, "device": device}

    def run(batch: list[bytes], score_threshold: float) -> list[Found]:
        image = _decode(batch[0], cv2.IMREAD_COLOR_BGR)
        with models.borrow() as model:
            [result] = model.predict(image, conf=score_threshold, verbose=False, **options)
        boxes = result.boxes.numpy()
        names = [result.names[int(index)] for index in boxes.cls]
        return [_found(names, boxes.conf, boxes.xyxy, score_threshold)]

    return Runner(run, "int8", threads=callers)


def litert(work: Work, data: Path, device: str, interpreters: int) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    def load() -> Any:
        interpreter = Interpreter(work.source(data), num_threads=cores() // interpreters)
        interpreter.allocate_tensors()
        return interpreter

    pool = _Pool(load() for _ in range(interpreters))
    with pool.borrow() as first:
        [pixels] = (tensor["index"] for tensor in first.get_input_details())
        outputs = [tensor["index"] for tensor in first.get_output_details()[:3]]
    labels = (data / "ssd" / "labels.txt").read_text().splitlines()

    def run(batch: list[bytes], score_threshold: float) -> list[Found]:
        image = _decode(batch[0])
        with pool.borrow() as interpreter:
            interpreter.set_tensor(pixels, cv2.resize(image, (300, 300))[None])
            interpreter.invoke()
            boxes_yxyx, classes, scores = (interpreter.get_tensor(index)[0] for index in outputs)
        boxes = (boxes_yxyx * np.tile(image.shape[:2], 2))[:, [1, 0, 3, 2]]
        return [_found([labels[int(index)] for index in classes], scores, boxes, score_threshold)]

    return Runner(run, "int8", threads=interpreters)


def sentence_transformer(work: Work, data: Path, device: str, precision: str) -> Runner:
    """It gets all texts of a round in one call, so that it can sort them by length."""
    from sentence_transformers import SentenceTransformer

    dtype = {"fp32": "float32", "bf16": "bfloat16"}[precision]
    model = SentenceTransformer(work.model, device=device, model_kwargs={"dtype": dtype})

    def run(requests: list[list[str]]) -> list[np.ndarray]:
        texts = [text for request in requests for text in request]
        return np.split(model.encode(texts, batch_size=BATCH), len(requests))

    return Runner(run, precision, batch=sys.maxsize)


def cascade_loop(work: Work, data: Path, device: str) -> Runner:
    """YOLOX in ONNX Runtime, then a photo's crops as one batch through transformers' ResNet."""
    import onnxruntime
    import torch
    import transformers
    from torchvision.ops import batched_nms

    options = onnxruntime.SessionOptions()
    # Threads that spin after their work would take the cores from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    detector = onnxruntime.InferenceSession(work.source(data), options)
    side = detector.get_inputs()[0].shape[-1]
    cells = np.array([(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(side // s, side // s)])
    second = work.other_pipelines["kinds"]["model"]
    processor = transformers.AutoImageProcessor.from_pretrained(second)
    classifier = transformers.AutoModelForImageClassification.from_pretrained(second).to(device)

    def detect(image: np.ndarray, threshold: float) -> np.ndarray:
        height, width = image.shape[:2]
        scale = side / max(height, width)
        small = cv2.resize(image, (int(width * scale), int(height * scale)))
        canvas = np.full((1, 3, side, side), 114, np.float32)
        canvas[0, ::-1, : len(small), : small.shape[1]] = small.transpose(2, 0, 1)
        rows = detector.run(None, {"images": canvas})[0][0]
        scores = rows[:, 4] * rows[:, 5:].max(axis=1)
        rows, at, scores = (each[scores >= threshold] for each in (rows, cells, scores))
        boxes = _corners(np.hstack([rows[:, :2] + at[:, :2], np.exp(rows[:, 2:4])]) * at[:, 2:])
        candidates = map(torch.tensor, (boxes, scores.astype(float), rows[:, 5:].argmax(axis=1)))
        kept = batched_nms(*candidates, work.settings["iou_threshold"]).numpy()
        return (boxes[kept] / scale).clip(0, [width, height, width, height])

    @torch.inference_mode()
    def run(batch: list[bytes], score_threshold: float) -> list[Found]:
        image = _decode(batch[0])
        if not (boxes := detect(image, score_threshold).tolist()):
            return [[]]
        picture = Image.fromarray(image)
        inputs = processor([picture.crop(box) for box in boxes], return_tensors="pt").to(device)
        classes = classifier(**inputs).logits.argmax(dim=1).tolist()
        kinds = [{"kind": {"label": classifier.config.id2label[index]}} for index in classes]
        return [[{"box": box, "attributes": kind} for box, kind in zip(boxes, kinds, strict=True)]]

    return Runner(run)


class _Pool:
    """Lends each of its members to one thread at a time."""

    def __init__(self, members: Iterable[Any]) -> None:
        self._idle = SimpleQueue()
        for member in members:
            self._idle.put(member)

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        member = self._idle.get()
        try:
            yield member
        finally:
            self._idle.put(member)


def _decode(file: bytes, order: int = cv2.IMREAD_COLOR_RGB) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(file, np.uint8), order)


def _labels(model: str) -> dict[int, str]:
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    return {int(index): label for index, label in config["id2label"].items()}


def _corners(boxes_cxcywh: np.ndarray) -> np.ndarray:
    centres, sizes = np.hsplit(boxes_cxcywh, 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _found(labels: list[str], scores: np.ndarray, boxes: np.ndarray, threshold: float) -> Found:
    return [
        {"label": label, "score": score, "box": box}
        for label, score, box in zip(labels, scores.tolist(), boxes.tolist(), strict=True)
        if score >= threshold
    ]
