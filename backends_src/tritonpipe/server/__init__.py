"""Starts and stops Triton."""
