"""Plans the overlapping windows in which a model reads a long text."""

from collections.abc import Sequence


def window_overlap(size: int) -> int:
    """The tokens that two neighbours share, for windows of up to `size`."""
    return size // 4


def most_tokens(windows: int, size: int) -> int:
    """The tokens that so many windows can cover."""
    return windows * (size - window_overlap(size)) + window_overlap(size)


def plan_windows(words: Sequence[int | None], size: int) -> list[slice]:
    """The fewest windows of up to `size` tokens that cover a text, all of about one length.

    `words` says which word each token is part of. An edge inside a word moves a little way into
    the overlap, since a model has never seen a text that begins with half a word.
    """
    overlap = window_overlap(size)
    span, reach = len(words) - overlap, overlap // 4
    count = max(1, -(-span // (size - overlap)))

    def between_words(edge: int, direction: int) -> int:
        if edge in (0, len(words)):
            return edge
        near = range(edge, edge + direction * (reach + 1), direction)
        return next((place for place in near if words[place - 1] != words[place]), edge)

    return [
        slice(
            between_words(span * index // count, +1),
            between_words(span * (index + 1) // count + overlap, -1),
        )
        for index in range(count)
    ]
