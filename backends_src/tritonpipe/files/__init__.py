"""Reads and writes the pictures and tables of texts that users give to commands."""
