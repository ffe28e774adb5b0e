"""Starts, supervises, reloads and stops Triton."""
