"""Texts and tokens, in numpy and tokenizers. Nothing here knows torch or Triton."""
