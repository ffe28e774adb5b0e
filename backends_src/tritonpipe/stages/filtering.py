"""The SSD parse rule as a stage's settings and a request's options shape it."""

from collections.abc import Mapping
from dataclasses import replace

from tritonpipe.contract.settings import PostprocessSettings
from tritonpipe.contract.tensors import DETECTION_SCORES
from tritonpipe.errors import blame
from tritonpipe.models.detectors import describe_detector, label_names
from tritonpipe.stages.rows import image_sizes, unpack_layers
from tritonpipe.stages.stage import Context, Request
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.vision.labels import LabelMap
from tritonpipe.vision.ssd import Found, Rule, parse

_HEAVY_DETECTIONS = 10_000


class Filter:
    def __init__(self, context: Context) -> None:
        settings = PostprocessSettings.from_parameters(context.parameters)
        card = describe_detector(settings, context.models_root)
        self.labels = LabelMap(label_names(settings, card, context.folder))
        with blame("class_thresholds"):
            by_class = {
                class_id: threshold
                for name, threshold in settings.class_thresholds.items()
                for class_id in self.labels.find(name)
            }
        self.rule = Rule(
            len(self.labels),
            settings.score_threshold,
            card.iou_threshold if settings.iou_threshold is None else settings.iou_threshold,
            settings.top_k,
            by_class,
            settings.min_width,
            settings.min_height,
        )

    def __call__(self, request: Request) -> list[Found]:
        rule = self._rule_for(request.parameters) if request.parameters else self.rule
        pictures = zip(unpack_layers(request), image_sizes(request), strict=True)
        count, candidates = request[DETECTION_SCORES].shape
        request.defer_if(count * min(candidates, rule.top_k) > _HEAVY_DETECTIONS)
        return [parse(layers, size, rule) for layers, size in pictures]

    def _rule_for(self, parameters: Mapping[str, object]) -> Rule:
        options = ObjectDetection.read_options(parameters)
        changes = {name: value for name, value in options if value is not None}
        if options.score_threshold is not None:
            changes["class_thresholds"] = {}
        if names := changes.pop("classes", None):
            with blame("parameter classes"):
                ids = [class_id for name in names for class_id in self.labels.find(name)]
            allowed = self.rule.only_classes or ids
            changes["only_classes"] = tuple(class_id for class_id in ids if class_id in allowed)
        return replace(self.rule, **changes)
