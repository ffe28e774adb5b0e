import pytest

from tritonpipe.contract.settings import DetectorSettings, PostprocessSettings
from tritonpipe.errors import ConfigError


@pytest.mark.parametrize(
    "settings",
    [
        DetectorSettings(model="[odd] name", input_size=[480, 640], mean=0.5, head="YOLOv8"),
        PostprocessSettings(model="m", class_thresholds={'say "é"': 0.25}, iou_threshold=0),
    ],
)
def test_settings_survive_the_trip_through_a_config(settings):
    assert type(settings).from_parameters(settings.to_parameters()) == settings


def test_the_python_backends_own_parameters_are_let_through():
    assert DetectorSettings.from_parameters({"model": "m", "EXECUTION_ENV_PATH": "x"}).model == "m"


def test_a_misspelt_parameter_gets_a_suggestion():
    with pytest.raises(ConfigError, match='did you mean "top_k"'):
        PostprocessSettings.from_parameters({"model": "m", "topk": "3"})
