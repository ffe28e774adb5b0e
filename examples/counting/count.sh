#!/bin/sh
# Tracks a person who crosses a line and enters a zone. Writes into the current folder.
set -e
here=$(dirname "$0")
python "$here/make_clips.py"
tritonpipe video rightwards.mp4 --spec "$here/pipelines.yaml" --classes person \
    --line door=320,360,320,0 --zone hall=360,200,640,200,640,360,360,360 \
    --out counted.mp4 --mot tracks.txt
