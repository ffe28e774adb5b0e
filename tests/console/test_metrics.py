import re

import pytest

from tritonpipe.console.dashboard import draw_dashboard
from tritonpipe.console.metrics import Counts, MetricsSample, Rates, parse, read_metrics
from tritonpipe.console.model import ServedModel
from tritonpipe.console.target import Target
from tritonpipe.errors import ServerError

TWO_GPUS = """\
# TYPE nv_inference_request_success counter
nv_inference_request_success{gpu_uuid="GPU-a",model="net",version="1"} 6
nv_inference_request_success{gpu_uuid="GPU-b",model="net",version="1"} 4
nv_inference_request_success{model="<idle>",version="2"} 0
# TYPE nv_inference_request_failure counter
nv_inference_request_failure{model="net",reason="BACKEND",version="1"} 2
nv_inference_request_failure{model="net",reason="REJECTED",version="1"} 1
# TYPE nv_inference_count counter
nv_inference_count{model="net",version="1"} 10
# TYPE nv_inference_exec_count counter
nv_inference_exec_count{model="net",version="1"} 4
# TYPE nv_inference_queue_duration_us counter
nv_inference_queue_duration_us{model="net",version="1"} 50000
# TYPE nv_inference_compute_input_duration_us counter
nv_inference_compute_input_duration_us{model="net",version="1"} 10000
# TYPE nv_inference_compute_infer_duration_us counter
nv_inference_compute_infer_duration_us{model="net",version="1"} 120000
# TYPE nv_inference_compute_output_duration_us counter
nv_inference_compute_output_duration_us{model="net",version="1"} 20000
# TYPE nv_gpu_utilization gauge
nv_gpu_utilization{gpu_uuid="GPU-a"} 0.75
nv_gpu_utilization{gpu_uuid="GPU-b"} NaN
# TYPE nv_gpu_memory_total_bytes gauge
nv_gpu_memory_total_bytes{gpu_uuid="GPU-b"} 8589934592
# TYPE nv_gpu_memory_used_bytes gauge
nv_gpu_memory_used_bytes{gpu_uuid="GPU-b"} 2147483648
# TYPE nv_cpu_utilization gauge
nv_cpu_utilization 0.5
"""


def test_the_dashboard_has_each_models_means_each_stages_share_and_each_device():
    ensemble = ServedModel("both", (), (), stages=("<idle>", "net"))
    html = draw_dashboard(parse(TWO_GPUS), {("net", "1"): 1.5}, ensemble)
    text = re.sub(r"(<[^>]*>)+", "|", html).replace("\N{EN DASH}", "-")
    assert "|net|1|10|3|1.5|2.5|5.0 ms|15 ms|" in text
    assert "|&lt;idle&gt;|2|0|0|-|-|-|-|" in text
    assert "|CPU|50%|GPU-a|75%|GPU-b memory|2.0 of 8.0 GiB|" in text
    assert "|net|20 ms|" in text
    shares = re.findall(r'"(queue|compute)" style="width:(.*?)"', html)
    assert shares[2:] == [("queue", "25.00%"), ("compute", "75.00%")]


def test_a_rate_covers_ten_seconds_and_starts_over_with_the_counters():
    rates, key = Rates(), ("net", "1")

    def rate(now, successes):
        return rates.add(MetricsSample({key: Counts(successes, failures=1)}, ()), now).get(key)

    assert [rate(0, 100), rate(2, 110), rate(10, 130), rate(12, 130)] == [None, 5, 3, 2]
    assert [rate(13, 0), rate(15, 300), rate(60, 300)] == [None, 150, None]


@pytest.mark.parametrize("reply", [(200, "<html>a page</html>"), (200, "other 1"), (404, TWO_GPUS)])
def test_a_port_without_tritons_metrics_is_an_error_and_is_sent_no_key(plain, reply):
    plain.replies["/metrics"] = reply
    with pytest.raises(ServerError, match="gave no Triton metrics"):
        read_metrics(Target.at(plain.url, plain.metrics, "secret"))
    assert [headers["x-api-key"] for _, headers in plain.seen] == [None]
