#!/bin/sh
# Counts in two sources at once; either could be an rtsp:// camera. Writes into the current folder.
set -e
here=$(dirname "$0")
python "$here/make_clips.py"
tritonpipe video rightwards.mp4 leftwards.mp4 --spec "$here/pipelines.yaml" --classes person \
    --line door=320,360,320,0 --out counted --mot tracks --json >frames.jsonl
