"""Our networks alone, on token ids or pixels that are ready. No decoding, head or NMS."""

from pathlib import Path
from typing import Any

import numpy as np

from in_process import Runner
from works import Work


def text_classifier(work: Work, data: Path, device: str) -> Runner:
    import transformers

    from tritonpipe.contract.settings import ClassifierSettings
    from tritonpipe.networks.text_runner import load_text_runner
    from tritonpipe.text.rows import TokenRow

    runner = load_text_runner(ClassifierSettings(model=work.model), data, _claim(device))
    texts = work.task.items(data)
    encoded = transformers.AutoTokenizer.from_pretrained(work.model)(texts)["input_ids"]
    rows = {
        text: TokenRow(np.array(ids), np.ones(len(ids), np.int64))
        for text, ids in zip(texts, encoded, strict=True)
    }

    def run(batch: list[str]) -> None:
        runner.logits([rows[text] for text in batch])

    return Runner(run, runner.runtime.precision, batch=None)


def detector(work: Work, data: Path, device: str) -> Runner:
    import torch

    from tritonpipe.contract.settings import DetectorNetwork
    from tritonpipe.models.detectors import describe_detector
    from tritonpipe.networks.canvas import resize
    from tritonpipe.networks.loaders import load_runner
    from tritonpipe.vision.decode import EncodedImage
    from tritonpipe.vision.framing import Picture

    settings = DetectorNetwork(model=work.source(data))
    card = describe_detector(settings, data, weights=True)
    runner = load_runner(card, settings, data, _claim(device))
    pictures = {}
    for file in work.task.items(data):
        picture = EncodedImage(file).decode()
        size = card.framing.place(picture.source).resized
        pixels = resize(torch.tensor(picture.pixels), size, card.framing.antialias)
        pictures[file] = Picture(pixels.numpy(), picture.source)

    def run(batch: list[bytes], score_threshold: float) -> None:
        for forward_pass in runner.run([pictures[file] for file in batch]):
            forward_pass.outputs[card.outputs[1]].cpu()  # Waits for a GPU to finish.

    return Runner(run, runner.runtime.precision, batch=None)


def _claim(device: str) -> Any:
    from tritonpipe.contract.devices import DeviceRequest
    from tritonpipe.machine import cores
    from tritonpipe.networks.runtime import claim_device

    return claim_device(DeviceRequest("cuda", 0) if device == "cuda" else DeviceRequest(), cores())
