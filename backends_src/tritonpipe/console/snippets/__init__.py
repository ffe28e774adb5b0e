"""A call as code that works when pasted."""
