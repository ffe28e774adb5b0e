from hypothesis import given
from hypothesis import strategies as st

from tritonpipe.text.batching import Budget, plan_batches


@given(st.lists(st.integers(1, 600), max_size=80))
def test_every_text_is_planned_once_and_within_the_budget(lengths):
    batches = plan_batches(lengths, Budget(texts=8, tokens=512, padding=40))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in (batch for batch in batches if len(batch) > 1):
        padded = len(batch) * max(lengths[index] for index in batch)
        assert len(batch) <= 8
        assert padded <= 512
        assert padded - sum(lengths[index] for index in batch) <= 40


def test_like_lengths_share_a_pass():
    assert plan_batches([200, 5, 201, 6, 7], Budget(8, 4096, 40)) == [[1, 3, 4], [0, 2]]
