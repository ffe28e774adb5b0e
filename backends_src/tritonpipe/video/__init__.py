"""Runs a detector over a video, for per-frame detections and an annotated MP4. See `pipeline`."""
