"""What `serve` concludes from Triton's counters, written here as Triton 2.51 gives them."""

from tritonpipe.server.dropped_requests import DroppedRequests

MEMBERS = {"p": ["p_a"], "both": ["p"]}


def reading(dropped, invalid=0, timed_out=0, failed=0):
    metrics = f"""
tritonpipe_requests_total{{outcome="invalid",pipeline="p",stage="p_a"}} {invalid}
nv_inference_request_failure{{model="p_a",reason="REJECTED",version="1"}} {timed_out}
nv_inference_request_failure{{model="p",reason="OTHER",version="1"}} {2 * failed}
nv_inference_request_failure{{model="both",reason="OTHER",version="1"}} {2 * failed}
"""
    return [(e.fields["reason"], e.fields["count"]) for e in dropped.entries(metrics)]


def test_a_full_queue_is_what_no_member_explains_and_is_reported_once():
    dropped = DroppedRequests(MEMBERS.get)
    assert reading(dropped, invalid=3, timed_out=2, failed=9) == [("timeout", 2), ("refused", 4)]
    assert reading(dropped, invalid=3, timed_out=2, failed=9) == []
    assert reading(dropped, failed=1) == [("refused", 1)]  # Triton has restarted.


def test_a_failure_that_the_ensemble_counts_a_reading_later_is_no_refusal():
    dropped = DroppedRequests(MEMBERS.get)
    assert reading(dropped, invalid=1) == []
    assert reading(dropped, invalid=1, failed=1) == []
