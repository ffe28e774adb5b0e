"""Identifies the detector family of an ONNX, torch.export or TorchScript file.

The file's metadata decides. Without any, the outputs of a trial run must match one head for sure.
"""

from dataclasses import dataclass, replace

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import (
    FAMILIES,
    RAW,
    RTDETR_FINAL_ROWS,
    RTDETR_SCORE_ROWS,
    YOLO_E2E,
    YOLOV8,
    Family,
)
from tritonpipe.models.layouts import Certainty, LayoutMatch, are_fractions, has_mask_prototypes
from tritonpipe.models.scaling import ZERO_TO_255
from tritonpipe.models.signature import Signature, TrialRun, find_signature
from tritonpipe.models.sources import ModelSource
from tritonpipe.vision.framing import Framing, Size

# Before this version, Ultralytics' RT-DETR always gave a score for each class.
_RTDETR_FINAL_ROWS_SINCE = (8, 4)


@dataclass(frozen=True)
class HeadChoice:
    family: Family
    trial: TrialRun
    match: LayoutMatch


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    signature = find_signature(source, settings)
    choice = choose(signature, settings)
    family = choice.family
    return DetectorCard(
        source,
        family,
        choice.match.outputs,
        _framing(choice, signature, settings),
        ZERO_TO_255 if signature.takes_bytes else family.scaling,
        family.iou_threshold,
        signature.labels,
    )


def choose(signature: Signature, settings: DetectorModel) -> HeadChoice:
    """The head that matches for certain, or else the user's `head` if the outputs allow it."""
    if settings.head == "raw" and (raw := _match_family(RAW, signature)):
        return raw
    _require_plain_detector(signature)
    described = _from_metadata(signature)
    matching = (
        [described] if described else [r for f in FAMILIES if (r := _match_family(f, signature))]
    )
    certain = [choice for choice in matching if choice.match.certainty is Certainty.CERTAIN]
    if settings.head:
        chosen = [choice for choice in certain or matching if choice.family.head == settings.head]
    else:
        chosen = certain
    if len(_heads(chosen)) == 1:
        return chosen[0]

    problem = f"head {settings.head} does not fit" if settings.head else "can't tell the head from"
    shapes = ", ".join(map(str, signature.trials[0].outputs))
    likely = certain or [r for r in matching if r.match.certainty is Certainty.LIKELY]
    if len(_heads(certain)) == 1:
        advice = f"its head is {certain[0].family.head}, so leave head out"
    elif likely:
        heads = ", ".join(_heads(likely))
        advice = f"set head only if you know that its architecture is one of these: {heads}"
    else:
        advice = "no head is certain to fit, so use head: raw with a parser"
    raise ModelError(f"{problem} its outputs, {shapes}; {advice}")


def _heads(choices: list[HeadChoice]) -> list[str]:
    return list(dict.fromkeys(choice.family.head for choice in choices))


def _require_plain_detector(signature: Signature) -> None:
    """Refuse other tasks: a head would read keypoints, angles or mask coefficients as scores."""
    export, trial = signature.export, signature.trials[0]
    export.require_detection()
    if has_mask_prototypes(trial.outputs, trial.size):
        raise ModelError("it gives mask prototypes, so it is a segmentation export: not served")
    if export.by_ultralytics and export.task is None and signature.labels:
        match, table = YOLOV8.read(trial.outputs, trial.size), trial.outputs[0]
        columns = match is not None and match.certainty is Certainty.CERTAIN
        if columns and table.shape[0] > 4 + len(signature.labels):
            raise ModelError(
                f"{table} holds more than boxes and its {len(signature.labels)} classes, so it is "
                "a rotated-box or pose export: not served"
            )


def _from_metadata(signature: Signature) -> HeadChoice | None:
    """The head that Ultralytics' metadata implies. None without any, or if outputs were changed."""
    export, trial = signature.export, signature.trials[0]
    table = trial.outputs[0]
    if not export.by_ultralytics or len(table.shape) != 2:
        return None
    rows, columns = table.shape
    # A box, then a score for each class.
    width = 4 + len(signature.labels) if signature.labels else None
    final_rows = columns == 6 and (table.ends_whole or export.nms or export.end2end)
    rtdetr = export.rtdetr
    if rtdetr is None:  # The description may hold only the name of a checkpoint, such as "best".
        few_rows = RTDETR_SCORE_ROWS.read(trial.outputs, trial.size) or final_rows
        rtdetr = bool(few_rows) and are_fractions(table.row_peak)
        rtdetr = rtdetr and not (export.nms or export.end2end)

    # With two classes, both of RT-DETR's layouts have six columns.
    old = export.version is not None and export.version < _RTDETR_FINAL_ROWS_SINCE
    if rtdetr and width in (None, columns) and (old or not final_rows):
        family = RTDETR_SCORE_ROWS
    elif rtdetr and final_rows:
        family = RTDETR_FINAL_ROWS
    elif final_rows and YOLO_E2E.read(trial.outputs, trial.size):
        family = YOLO_E2E
    elif rows == width and YOLOV8.read(trial.outputs, trial.size):
        family = YOLOV8
    else:
        return None
    return HeadChoice(family, trial, LayoutMatch((table.name,), Certainty.CERTAIN))


def _match_family(family: Family, signature: Signature) -> HeadChoice | None:
    default = family.framing.place(Size(1, 1)).canvas
    trial = next(
        (trial for trial in signature.trials if trial.size == default), signature.trials[0]
    )
    match = family.read(trial.outputs, trial.size)
    return HeadChoice(family, trial, match) if match else None


def _framing(choice: HeadChoice, signature: Signature, settings: DetectorModel) -> Framing:
    default, size = choice.family.framing, choice.trial.size
    if signature.any_size:
        return default if default.resize == "shortest-side" else replace(default, size=size)
    if settings.resize == "shortest-side":
        raise ModelError(f"it takes {size} pictures only; resize by stretch or letterbox")
    if settings.input_size and (settings.input_size * 2)[:2] != size:
        raise ModelError(f"it takes {size} pictures only; leave input_size out")
    resize = "stretch" if default.resize == "shortest-side" else default.resize
    return replace(default, resize=resize, size=size)
