import re

import urllib3

from tests.support import ROOT


def test_triton_has_the_metrics_that_the_alerts_are_built_on(server):
    used = set(re.findall(r"nv_\w+", (ROOT / "deploy" / "prometheus" / "alerts.yml").read_text()))
    page = urllib3.request("GET", server.metrics).data.decode()
    assert set() < used <= set(re.findall(r'^(nv_\w+)\{model="objects"', page, re.MULTILINE))
    assert 'tritonpipe_requests_total{outcome="ok",pipeline="objects",stage="objects_' in page
