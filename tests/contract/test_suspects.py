import time

from tritonpipe.contract.suspects import QUARANTINE_SECONDS, Suspects


def after(*failures, hung=False):
    suspects = Suspects()
    for running in failures:
        suspects = suspects.after_failure(running, "it died", hung=hung)
    return suspects


def refused(suspects):
    return [key for key in (1, 2) if (suspect := suspects.get(key)) and suspect.refused]


def test_a_request_is_refused_only_if_it_ran_alone_at_a_second_failure_or_at_a_hang():
    assert refused(after([1])) == refused(after([1, 2], [1, 2], hung=True)) == []
    assert refused(after([1], [1])) == refused(after([1, 2], [1])) == [1]
    assert refused(after([2], hung=True)) == [2]


def test_a_suspect_is_forgotten_in_time(monkeypatch):
    suspects, later = after([1], [1]), time.monotonic() + QUARANTINE_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert refused(suspects) == []
    assert suspects.after_failure([], "it died", hung=False).by_fingerprint == {}
