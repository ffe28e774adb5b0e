"""A score for each class in; each picture's best labels out."""

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import to_json
from tritonpipe.contract.settings import ImageLabelSettings
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.image_models import class_names, describe_image_model
from tritonpipe.stages.rows import item_column, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.image_classification import ImageClassification, ImageLabels
from tritonpipe.text.scores import check_finite_input


class ImageResults(SimpleStage):
    def __init__(self, context: Context) -> None:
        settings = ImageLabelSettings.from_parameters(context.parameters)
        card = describe_image_model(settings, context.models_root)
        with blame(settings.model):
            self._names = class_names(settings, card, context.folder)

    def answer(self, request: Request) -> Reply:
        count = ImageClassification.read_options(request.parameters).top_labels
        scores = request[t.CLASS_SCORES]
        if scores.shape[1] != len(self._names):
            raise InvalidInput(
                f"{t.CLASS_SCORES.name}: expected {len(self._names)} scores, got {scores.shape[1]}"
            )
        check_finite_input(t.CLASS_SCORES.name, scores)
        results = [ImageLabels.best(row, self._names, count) for row in scores]
        forms = [ImageClassification.typed_forms(result) for result in results]
        typed = {form.name: item_column([item[form] for item in forms], form) for form in forms[0]}
        return {t.RESULT.name: text_column(map(to_json, results)), **typed}
