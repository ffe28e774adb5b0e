"""Identifies the detector family of an ONNX, torch.export, TorchScript or `.tflite` file.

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
    TF_SSD,
    ULTRALYTICS_YOLO,
    YOLO_E2E,
    YOLOV8,
    Family,
)
from tritonpipe.models.layouts import (
    Certainty,
    LayoutMatch,
    Output,
    Prototypes,
    are_fractions,
    find_prototypes,
    in_pixels,
    without_coefficients,
)
from tritonpipe.models.scaling import ZERO_TO_255, Scaling
from tritonpipe.models.signature import Signature, TrialRun, find_signature
from tritonpipe.models.sources import Kind, ModelSource
from tritonpipe.models.ultralytics import SEGMENT
from tritonpipe.vision.framing import Framing, Size

# Before this version, Ultralytics' RT-DETR always gave a score for each class.
_RTDETR_FINAL_ROWS_SINCE = (8, 4)
# The largest step between quantised scores that still tells a likely box from an unlikely one.
_COARSEST_SCORE = 0.25


@dataclass(frozen=True)
class HeadChoice:
    family: Family
    trial: TrialRun
    match: LayoutMatch
    fractions: bool = False
    """Whether the boxes are fractions of the input, although the family's are pixels."""


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    signature = find_signature(source, settings)
    choice = choose(signature, settings, source.kind)
    family = choice.family
    _require_usable_scores(choice)
    prototypes = None if family is RAW else _prototypes(signature, choice.trial)
    if signature.export.by_ultralytics:  # A file of unknown origin keeps its family's rule.
        family = replace(family, clip_before_nms=False)
    return DetectorCard(
        source,
        family,
        choice.match.outputs,
        _framing(choice, signature, settings),
        _scaling(family, signature),
        family.iou_threshold,
        signature.labels,
        prototypes=prototypes.name if prototypes else None,
        prototypes_last=bool(prototypes and prototypes.channels_last),
        fractions=choice.fractions,
    )


def choose(signature: Signature, settings: DetectorModel, kind: Kind = "onnx") -> HeadChoice:
    """The head that matches for certain, or else the user's `head` if the outputs allow it."""
    if settings.head == "raw" and (raw := _match_family(RAW, signature, kind)):
        return raw
    _require_boxes(signature)
    described = _from_metadata(signature, kind)
    by_shape = (_match_family(family, signature, kind) for family in FAMILIES)
    matching = [described] if described else [choice for choice in by_shape if choice]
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
    elif _is_one_vector(signature.trials[0]):
        advice = (
            "for a classifier use task: image-classification, and otherwise head: raw with a parser"
        )
    else:
        advice = "no head is certain to fit, so use head: raw with a parser"
    raise ModelError(f"{problem} its outputs, {shapes}; {advice}")


def _heads(choices: list[HeadChoice]) -> list[str]:
    return list(dict.fromkeys(choice.family.head for choice in choices))


def _require_usable_scores(choice: HeadChoice) -> None:
    """Scores that share an 8-bit scale with boxes in pixels are all 0: nothing would be found."""
    table = next(output for output in choice.trial.outputs if output.name in choice.match.outputs)
    if choice.family is not RAW and len(choice.match.outputs) == 1 and table.step > _COARSEST_SCORE:
        raise ModelError(
            f"its boxes and scores share one quantised output, whose steps of {table.step:.2g} "
            "are too coarse for a score; export it with float outputs, or with boxes as fractions"
        )


def _is_one_vector(trial: TrialRun) -> bool:
    return len(trial.outputs) == 1 and sum(side > 1 for side in trial.outputs[0].shape) == 1


def _prototypes(signature: Signature, trial: TrialRun) -> Prototypes | None:
    expected = signature.export.task == SEGMENT
    return find_prototypes(
        trial.outputs, trial.size, expected=expected, channels_last=signature.channels_last
    )


def _box_outputs(family: Family, signature: Signature, trial: TrialRun) -> tuple[Output, ...]:
    """The outputs for a family's reader, less all that is for masks. Empty if it has no masks."""
    if family is RAW or not (prototypes := _prototypes(signature, trial)):
        return trial.outputs
    tables = [output for output in trial.outputs if len(output.shape) == 2]
    if family not in ULTRALYTICS_YOLO or len(tables) != 1:
        return ()
    return (without_coefficients(tables[0], prototypes.count, by_column=family.by_column),)


def _require_boxes(signature: Signature) -> None:
    """Refuse other tasks: a head would read keypoints, angles or mask coefficients as scores."""
    export, trial = signature.export, signature.trials[0]
    export.require_boxes()
    if _prototypes(signature, trial):
        return
    if export.task == SEGMENT:
        shapes = ", ".join(map(str, trial.outputs))
        raise ModelError(
            f"it is an Ultralytics segmentation export, but has no mask prototypes among its "
            f"outputs, {shapes}; export it again"
        )
    if export.by_ultralytics and export.task is None and signature.labels:
        match, table = YOLOV8.read(trial.outputs, trial.size), trial.outputs[0]
        columns = match is not None and match.certainty is Certainty.CERTAIN
        if columns and table.shape[0] > 4 + len(signature.labels):
            raise ModelError(
                f"{table} holds more than boxes and its {len(signature.labels)} classes, so it is "
                "a rotated-box or pose export: not served"
            )


def _from_metadata(signature: Signature, kind: Kind) -> HeadChoice | None:
    """The head that Ultralytics' metadata implies. None without any, or if outputs were changed."""
    export, trial = signature.export, signature.trials[0]
    if not export.by_ultralytics:
        return None
    family = _rtdetr_layout(signature, kind)
    if family:
        return HeadChoice(family, trial, LayoutMatch((trial.outputs[0].name,), Certainty.CERTAIN))

    for family in (YOLO_E2E, YOLOV8):
        outputs = _box_outputs(family, signature, trial)
        if not outputs or len((table := outputs[0]).shape) != 2:
            continue
        if family is YOLOV8:
            fits, peak = table.shape[0] == _box_and_scores(signature), table.column_peak
        else:
            fits, peak = _has_final_rows(signature, table), table.row_peak
        # The trial may have found nothing, so it can't show that boxes are fractions. Final rows
        # can be fractions only from TensorFlow's converter, whose inputs are channels last.
        fractions = kind == "tflite" and (family is YOLOV8 or signature.channels_last)
        fractions = fractions and peak < max(trial.size) / 2
        table = in_pixels(table, trial.size) if fractions else table
        if fits and family.read((table, *outputs[1:]), trial.size):
            match = LayoutMatch((table.name,), Certainty.CERTAIN)
            return HeadChoice(family, trial, match, fractions)
    return None


def _rtdetr_layout(signature: Signature, kind: Kind) -> Family | None:
    """The layout of an Ultralytics export, if it is of RT-DETR."""
    export, trial = signature.export, signature.trials[0]
    table = trial.outputs[0]
    if len(table.shape) != 2 or export.task == SEGMENT:
        return None
    final_rows = _has_final_rows(signature, table)
    rtdetr = export.rtdetr
    if rtdetr is None:  # The description may hold only the name of a checkpoint, such as "best".
        few_rows = RTDETR_SCORE_ROWS.read(trial.outputs, trial.size) or final_rows
        yolo = export.nms or export.end2end or (kind == "tflite" and table.corners)
        rtdetr = bool(few_rows) and are_fractions(table.row_peak) and not yolo
    if not rtdetr:
        return None

    # With two classes, both layouts have six columns.
    old = export.version is not None and export.version < _RTDETR_FINAL_ROWS_SINCE
    if _box_and_scores(signature) in (None, table.shape[1]) and (old or not final_rows):
        return RTDETR_SCORE_ROWS
    return RTDETR_FINAL_ROWS if final_rows else None


def _box_and_scores(signature: Signature) -> int | None:
    """How many values a box and a score for each class are."""
    return 4 + len(signature.labels) if signature.labels else None


def _has_final_rows(signature: Signature, table: Output) -> bool:
    export = signature.export
    return table.shape[1] == 6 and (table.ends_whole or export.nms or export.end2end)


def _match_family(family: Family, signature: Signature, kind: Kind) -> HeadChoice | None:
    default = family.framing.place(Size(1, 1)).canvas
    trial = next(
        (trial for trial in signature.trials if trial.size == default), signature.trials[0]
    )
    if not (outputs := _box_outputs(family, signature, trial)):
        return None
    if match := family.read(outputs, trial.size):
        return HeadChoice(family, trial, match)
    if kind != "tflite" or family not in ULTRALYTICS_YOLO:
        return None

    # Their makers' `.tflite` exports divide the boxes by the input's size, for int8's sake.
    table, *others = outputs
    match = family.read((in_pixels(table, trial.size), *others), trial.size)
    if match and family is YOLO_E2E and match.certainty is Certainty.CERTAIN:
        match = replace(match, certainty=Certainty.LIKELY)  # RT-DETR's final rows look the same.
    return HeadChoice(family, trial, match, fractions=True) if match else None


def _scaling(family: Family, signature: Signature) -> Scaling:
    real = signature.scaling or family.scaling
    if not signature.takes_bytes:
        return real
    # TensorFlow's detectors take plain pixels, whatever those are said to stand for.
    if signature.quantisation and family not in (TF_SSD, RAW):
        return signature.quantisation.after(real)
    return ZERO_TO_255


def _framing(choice: HeadChoice, signature: Signature, settings: DetectorModel) -> Framing:
    default, size = choice.family.framing, choice.trial.size
    if signature.any_size:
        return default if default.resize == "shortest-side" else replace(default, size=size)
    if settings.resize == "shortest-side":
        raise ModelError(f"it takes {size} pictures only; resize by stretch or letterbox")
    if settings.input_size and Size.of(settings.input_size) != size:
        raise ModelError(f"it takes {size} pictures only; leave input_size out")
    resize = "stretch" if default.resize == "shortest-side" else default.resize
    return replace(default, resize=resize, size=size)
