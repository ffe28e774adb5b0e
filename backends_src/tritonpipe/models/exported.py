"""Tells the family of an ONNX, torch.export or TorchScript file from the shapes that it gives."""

from dataclasses import dataclass, replace

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import FAMILIES, RAW, ZERO_TO_255, Family, Fit
from tritonpipe.models.signature import Signature, Trial, find_signature
from tritonpipe.models.sources import Source
from tritonpipe.vision.framing import Framing, Size


@dataclass(frozen=True)
class Reading:
    family: Family
    trial: Trial
    fit: Fit


def describe(source: Source, settings: DetectorModel) -> DetectorCard:
    signature = find_signature(source, settings)
    reading = choose(signature, settings)
    family = reading.family
    return DetectorCard(
        source,
        family,
        reading.fit.outputs,
        _framing(reading, signature, settings),
        ZERO_TO_255 if signature.takes_bytes else family.scaling,
        family.iou_threshold,
        signature.labels,
    )


def choose(signature: Signature, settings: DetectorModel) -> Reading:
    """The user's head if it fits, or else the one head that the shapes make certain."""
    families = (RAW,) if settings.head == "raw" else FAMILIES
    fitting = [reading for family in families if (reading := _read(family, signature))]
    if settings.head:
        chosen = [reading for reading in fitting if reading.family.head == settings.head][:1]
    else:
        chosen = [reading for reading in fitting if reading.fit.typical] or fitting
    if len({reading.family.head for reading in chosen}) == 1:
        return chosen[0]

    problem = f"head {settings.head} does not fit" if settings.head else "can't tell the head from"
    shapes = ", ".join(map(str, signature.trials[0].outputs))
    heads = ", ".join(dict.fromkeys(reading.family.head for reading in fitting))
    advice = f"set head to one that fits: {heads}" if heads else "use head: raw with a parser"
    raise ModelError(f"{problem} its outputs, {shapes}; {advice}")


def _read(family: Family, signature: Signature) -> Reading | None:
    usual = family.framing.place(Size(1, 1)).canvas
    trial = next((trial for trial in signature.trials if trial.size == usual), signature.trials[0])
    fit = family.read(trial.outputs, trial.size)
    return Reading(family, trial, fit) if fit else None


def _framing(reading: Reading, signature: Signature, settings: DetectorModel) -> Framing:
    usual, size = reading.family.framing, reading.trial.size
    if signature.any_size:
        return usual if usual.resize == "shortest-side" else replace(usual, size=size)
    if settings.resize == "shortest-side":
        raise ModelError(f"it takes {size} pictures only; resize by stretch or letterbox")
    if settings.input_size and (settings.input_size * 2)[:2] != size:
        raise ModelError(f"it takes {size} pictures only; leave input_size out")
    resize = "stretch" if usual.resize == "shortest-side" else usual.resize
    return Framing(resize, size, usual.antialias)
