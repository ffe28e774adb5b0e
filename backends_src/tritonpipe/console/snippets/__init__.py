"""A call as code that works when pasted."""

MOST_WRITTEN_OUT = 256
"""A tensor with more elements is read from a file."""
