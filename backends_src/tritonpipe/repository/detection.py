"""The models of a detection pipeline."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import (
    DetectorNetwork,
    DetectorSettings,
    ParserSettings,
    PostprocessSettings,
    PreprocessSettings,
)
from tritonpipe.errors import ConfigError
from tritonpipe.repository.blueprint import Blueprint, EnsembleStep, ensemble, stage
from tritonpipe.repository.cascades import CropTarget, cascade
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import DetectionPipeline
from tritonpipe.repository.steps import custom_steps
from tritonpipe.repository.user_files import copy_function, copy_labels, portable
from tritonpipe.tasks import TASKS

_FASTDEPLOY_THRESHOLD = 0.25


def detection_models(
    name: str,
    pipeline: DetectionPipeline,
    folder: Path,
    placement: StagePlacement,
    targets: Mapping[str, CropTarget],
) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    return _Builder(name, pipeline, folder, placement).models(targets)


class _Builder:
    def __init__(
        self, name: str, pipeline: DetectionPipeline, folder: Path, placement: StagePlacement
    ) -> None:
        self._name, self._folder, self._placement = name, folder, placement
        self._labels = copy_labels(pipeline.labels, folder)
        # What the detector gives. A task with masks has tensors for them.
        self._mask_tensors = TASKS[pipeline.task].own_tensors
        self._layers = (*t.SSD_LAYERS, *self._mask_tensors)
        self._pipeline = pipeline.model_copy(
            update={
                "model": portable(pipeline.model, folder),
                "weights": pipeline.weights and portable(pipeline.weights, folder),
                "labels": self._labels.setting,
            }
        )

    def models(self, targets: Mapping[str, CropTarget]) -> list[Blueprint]:
        name, items = self._name, self._pipeline.max_items
        preprocess, postprocess = self._preprocess(), self._postprocess()
        *helpers, detector = (
            self._parsed(preprocess) if self._pipeline.parser else [self._detector()]
        )
        crops = cascade(
            name, self._pipeline, self._labels.files, targets, self._folder, self._placement
        )
        stages = [preprocess, detector, postprocess, *crops.steps]
        custom = custom_steps(name, self._pipeline, [t.IMAGE], self._folder, self._placement)
        return [
            *custom.before,
            preprocess,
            *helpers,
            detector,
            postprocess,
            *crops.models,
            *custom.after,
            *self._fastdeploy(preprocess, detector),
            custom.around(stages, f"{name}_pixels", "RGB pixels to detections.", [t.PIXELS], items),
            custom.around(stages, name, "Image files to detections.", [t.IMAGE], items),
        ]

    def _preprocess(self) -> Blueprint:
        forms = [t.IMAGE, t.PIXELS]
        if self._pipeline.fastdeploy and self._pipeline.fastdeploy_channels == "bgr":
            forms.append(t.PIXELS_BGR)
        # Clients shrink frames only if they are told the framing, and crops need whole frames.
        framing = [] if self._pipeline.crops else [t.FRAMING]
        return stage(
            f"{self._name}_preprocess",
            "Decodes and orients pictures, and shrinks them to what the network needs.",
            "preprocess",
            [tensor.as_optional() for tensor in forms],
            [*t.PREPROCESSED, *framing],
            PreprocessSettings.taken_from(self._pipeline),
            self._placement.decoding(self._pipeline),
        )

    def _detector(self) -> Blueprint:
        pipeline = self._pipeline
        thresholds = [pipeline.score_threshold, *pipeline.class_thresholds.values()]
        if pipeline.fastdeploy:
            thresholds.append(_FASTDEPLOY_THRESHOLD)
        if (
            not self._placement.final
        ):  # Leaves room to lower one of those without loading the network.
            thresholds.append(DetectorSettings.model_fields["candidate_threshold"].default)
        return stage(
            f"{self._name}_detector",
            "Runs the network and its head, which gives the four SSD layers.",
            "detector",
            t.PREPROCESSED,
            self._layers,
            DetectorSettings.taken_from(pipeline, candidate_threshold=min(thresholds)),
            self._placement.network(pipeline),
            self._labels.files,
        )

    def _postprocess(self) -> Blueprint:
        return stage(
            f"{self._name}_postprocess",
            "Parses the four SSD layers: thresholds, NMS, top-k and labels.",
            "postprocess",
            (*self._layers, t.IMAGE_SIZE),
            t.DETECTION_RESULTS,
            PostprocessSettings.taken_from(self._pipeline),
            self._placement.light(self._pipeline),
            self._labels.files,
        )

    def _parsed(self, preprocess: Blueprint) -> list[Blueprint]:
        """For `head: raw`: the network and the user's parser together make the detector."""
        name, pipeline, items = self._name, self._pipeline, self._pipeline.max_items
        if self._mask_tensors:
            raise ConfigError("a parser gives no masks, so head: raw goes with task: detection")
        raw = [declared.tensor() for declared in pipeline.outputs]
        code = copy_function(str(pipeline.parser), self._folder)
        network = stage(
            f"{name}_network",
            "Runs the network, and gives its own outputs.",
            "raw_network",
            t.PREPROCESSED,
            raw,
            DetectorNetwork.taken_from(pipeline, labels=None),
            self._placement.network(pipeline),
        )
        parser = stage(
            f"{name}_parser",
            "Turns the network's outputs into the four SSD layers, with your function.",
            "parser",
            [*raw, t.IMAGE_SIZE],
            t.SSD_LAYERS,
            ParserSettings.taken_from(pipeline, parser=code.setting),
            self._placement.light(pipeline),
            code.files,
        )
        # The network's names may well be those of the four layers.
        wires = {tensor.name: f"raw_{tensor.name}" for tensor in raw}
        parse = [EnsembleStep(network, writes=wires), EnsembleStep(parser, reads=wires)]
        run = [EnsembleStep(preprocess), EnsembleStep(network)]
        return [
            network,
            parser,
            ensemble(f"{name}_raw", "Image files to raw outputs.", [t.IMAGE], raw, run, items),
            ensemble(
                f"{name}_detector",
                "The network, then the parser.",
                t.PREPROCESSED,
                t.SSD_LAYERS,
                parse,
                items,
            ),
        ]

    def _fastdeploy(self, preprocess: Blueprint, detector: Blueprint) -> list[Blueprint]:
        pipeline, names = self._pipeline, self._pipeline.fastdeploy
        if not names:
            return []
        results = stage(
            f"{self._name}_fastdeploy",
            "Parses the four SSD layers into FastDeploy's JSON.",
            "fastdeploy",
            (*self._layers, t.IMAGE_SIZE),
            [t.YOLOV5_RESULT, t.PPDET_RESULT],
            PostprocessSettings.taken_from(pipeline, score_threshold=_FASTDEPLOY_THRESHOLD),
            # Only a model that Triton does not batch can give ppdet's flat list.
            replace(self._placement.light(pipeline), max_items=0),
            self._labels.files,
        )
        pixels = t.PIXELS_BGR if pipeline.fastdeploy_channels == "bgr" else t.PIXELS
        decode = EnsembleStep(preprocess, reads={pixels.name: t.FASTDEPLOY_INPUT.name})
        steps = [decode, EnsembleStep(detector), EnsembleStep(results)]
        interfaces = [("yolov5", t.YOLOV5_RESULT, pipeline.max_items), ("ppdet", t.PPDET_RESULT, 0)]
        if names[0] == "ppdet" or names[1:] == ("yolov5",):
            interfaces.reverse()
        return [results] + [
            ensemble(
                name, f"FastDeploy's {kind} interface.", [t.FASTDEPLOY_INPUT], [out], steps, most
            )
            for name, (kind, out, most) in zip(names, interfaces, strict=False)
        ]
