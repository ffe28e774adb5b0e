"""Scores a served pipeline against labelled data."""
