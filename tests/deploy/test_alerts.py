import shutil
import subprocess

import pytest

from tests.support import ROOT


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
@pytest.mark.parametrize(
    "arguments",
    ["check config deploy/prometheus/prometheus.yml", "test rules tests/deploy/alert_cases.yml"],
)
def test_promtool_accepts_the_config_and_the_alerts_fire_when_they_should(arguments):
    done = subprocess.run(
        ["promtool", *arguments.split()], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
