"""Reads an exported image classifier or embedder: ONNX, torch.export, TorchScript or .tflite."""

import math

from tritonpipe.contract.settings import ImageModel
from tritonpipe.errors import ModelError
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.layouts import Output
from tritonpipe.models.scaling import IMAGENET, ZERO_TO_255, ZERO_TO_ONE
from tritonpipe.models.signature import Signature, probe_signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.timm_folder import USUAL_CROP_PCT
from tritonpipe.models.ultralytics import CLASSIFY, SEGMENT
from tritonpipe.vision.center_crop import CenterCrop, Fit
from tritonpipe.vision.framing import Size

_USUAL_SIZE = Size(224, 224)


def describe(source: ModelSource, settings: ImageModel) -> ImageCard:
    given = Size.of(settings.input_size) if settings.input_size else None
    signature = probe_signature(source, [given or _USUAL_SIZE], given=bool(given))
    size, export = signature.trials[0].size, signature.export
    if given and given != size:
        raise ModelError(f"it takes {size} pictures only; leave input_size out")
    if export.task not in (None, CLASSIFY):
        export.require_served()
        needed = "instance-segmentation" if export.task == SEGMENT else "detection"
        raise ModelError(
            f'it is an Ultralytics export of the task "{export.task}", and no classifier; '
            f"use task: {needed}"
        )

    scaling = signature.scaling or (ZERO_TO_ONE if export.task else None)
    if signature.takes_bytes:
        quantisation = signature.quantisation
        scaling = quantisation.after(scaling) if quantisation and scaling else ZERO_TO_255
    if export.task:
        fit: Fit = "short-side" if size.height == size.width else "stretch"
        crop = CenterCrop.by_fraction(size, 1, fit, "bilinear")
        return ImageCard(
            source, crop, scaling or ZERO_TO_ONE, "rgb", signature.labels, "none", signature
        )
    # torchvision's recipe for ImageNet, which most fine-tuned classifiers keep.
    crop = CenterCrop.by_fraction(size, USUAL_CROP_PCT, "short-side", "bilinear")
    assumed = ("crop",) if scaling else ("crop", "scaling")
    return ImageCard(
        source, crop, scaling or IMAGENET, "rgb", signature.labels, None, signature, assumed
    )


def chosen_output(signature: Signature, name: str | None, usual: tuple[str, ...]) -> Output:
    """The output that the user names, or the only one, or else the first with a `usual` name."""
    outputs = [o for o in signature.trials[0].outputs if o.name not in signature.unbatched]
    if name is None and len(outputs) == 1:
        return outputs[0]
    by_name = {output.name: output for output in outputs}
    for candidate in [name] if name else usual:
        if candidate in by_name:
            return by_name[candidate]
    problem = f'it has no output "{name}"' if name else "can't tell which output to read"
    choice = ", ".join(map(str, outputs)) or "none with a row for each picture"
    raise ModelError(f"{problem}; set output to the name of one of these: {choice}")


def is_vector(output: Output) -> bool:
    """Whether it is one row of numbers, as [C] and [C,1,1] are."""
    return math.prod(output.shape) == max(output.shape, default=1)
