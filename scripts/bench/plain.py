"""Each model as its own docs run it: eager FP32 torch, with the library's pre- and post-processing.

The plain Triton ensembles and LitServe are both made of these three steps.
"""

import io
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
from PIL import Image
from torchvision.ops import batched_nms

from works import WORKS

Arrays = dict[str, np.ndarray]
THRESHOLD = 0.5


def _padded(arrays: list[np.ndarray], device: str) -> torch.Tensor:
    shape = np.max([array.shape for array in arrays], axis=0)
    rows = [np.pad(array, [(0, gap) for gap in shape - array.shape]) for array in arrays]
    return torch.from_numpy(np.stack(rows)).to(device)


class Detr:
    encoded = (("pixel_values", "FP32", (3, -1, -1)), ("size", "INT64", (2,)))
    raw = (("logits", "FP32", (100, 92)), ("pred_boxes", "FP32", (100, 4)))

    def __init__(self, data: Path, device: str) -> None:
        self._device = device
        self._processor = transformers.AutoImageProcessor.from_pretrained(WORKS["detr"].model)

    @cached_property
    def _model(self) -> Any:
        model = transformers.AutoModelForObjectDetection.from_pretrained(WORKS["detr"].model)
        return model.to(self._device)

    def before(self, file: bytes) -> Arrays:
        image = Image.open(io.BytesIO(file)).convert("RGB")
        pixels = self._processor(image, return_tensors="pt")["pixel_values"][0].numpy()
        return {"pixel_values": pixels, "size": np.array(image.size[::-1])}

    @torch.inference_mode()
    def network(self, batch: list[Arrays]) -> list[Arrays]:
        pixels = [item["pixel_values"] for item in batch]
        masks = [np.ones(item.shape[1:], np.int64) for item in pixels]
        outputs = self._model(_padded(pixels, self._device), _padded(masks, self._device))
        pairs = zip(outputs.logits.cpu().numpy(), outputs.pred_boxes.cpu().numpy(), strict=True)
        return [{"logits": logits, "pred_boxes": boxes} for logits, boxes in pairs]

    def after(self, item: Arrays) -> Any:
        outputs = transformers.BatchFeature({k: torch.tensor(v)[None] for k, v in item.items()})
        [found] = self._processor.post_process_object_detection(outputs, THRESHOLD, outputs.size)
        return {name: values.tolist() for name, values in found.items()}


class Distilbert:
    encoded = (("input_ids", "INT64", (-1,)),)
    raw = (("logits", "FP32", (2,)),)

    def __init__(self, data: Path, device: str) -> None:
        self._device = device
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(WORKS["distilbert"].model)

    @cached_property
    def _model(self) -> Any:
        kind = transformers.AutoModelForSequenceClassification
        return kind.from_pretrained(WORKS["distilbert"].model).to(self._device)

    def before(self, text: bytes) -> Arrays:
        return {"input_ids": np.array(self._tokenizer(text.decode(), truncation=True)["input_ids"])}

    @torch.inference_mode()
    def network(self, batch: list[Arrays]) -> list[Arrays]:
        ids = _padded([item["input_ids"] for item in batch], self._device)
        return [{"logits": row} for row in self._model(ids, ids != 0).logits.cpu().numpy()]

    def after(self, item: Arrays) -> Any:
        scores = np.exp(item["logits"]) / np.exp(item["logits"]).sum()
        return {"label": ("NEGATIVE", "POSITIVE")[scores.argmax()], "score": float(scores.max())}


class Ssd:
    """No library runs this file in torch, so the peers borrow our translation and box decoding."""

    encoded = (("pixels", "FP32", (3, 300, 300)), ("size", "INT64", (2,)))
    raw = (("scores", "FP32", (1917, 90)), ("boxes", "FP32", (1917, 4)))

    def __init__(self, data: Path, device: str) -> None:
        self._file, self._device = Path(WORKS["ssd"].source(data)), device

    @cached_property
    def _model(self) -> Any:
        from tritonpipe.models.tflite_file import read_graph
        from tritonpipe.networks.loaders.tflite_ssd import TranslatedSsd
        from tritonpipe.networks.runtime import Runtime

        return TranslatedSsd(read_graph(self._file), Runtime(torch.device(self._device)))

    def before(self, file: bytes) -> Arrays:
        image = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB)
        pixels = cv2.resize(image, (300, 300)).transpose(2, 0, 1).astype(np.float32) / 127.5 - 1
        return {"pixels": pixels, "size": np.array(image.shape[:2])}

    @torch.inference_mode()
    def network(self, batch: list[Arrays]) -> list[Arrays]:
        from tritonpipe.networks.candidates import HeadContext
        from tritonpipe.networks.heads import ssd_tensorflow
        from tritonpipe.vision.framing import Size

        outputs = self._model(_padded([item["pixels"] for item in batch], self._device))
        found = ssd_tensorflow(HeadContext(Size(1, 1), None), *outputs.values())
        foreground = found.scores[..., 1:].sigmoid()
        pairs = zip(foreground.cpu().numpy(), found.boxes_xyxy.cpu().numpy(), strict=True)
        return [{"scores": scores, "boxes": boxes} for scores, boxes in pairs]

    def after(self, item: Arrays) -> Any:
        rows, labels = np.nonzero(item["scores"] >= THRESHOLD)
        scores = item["scores"][rows, labels]
        boxes = (item["boxes"][rows] * np.tile(item["size"][::-1], 2)).astype(np.float32)
        kept = batched_nms(*map(torch.tensor, (boxes, scores, labels)), 0.6).numpy()
        found = {"scores": scores, "labels": labels, "boxes": boxes}
        return {name: values[kept].tolist() for name, values in found.items()}


PLAIN = {"detr": Detr, "distilbert": Distilbert, "ssd": Ssd}
