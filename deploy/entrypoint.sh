#!/bin/sh
# The image's entry point: runs `tritonpipe ARGS...` through NVIDIA's own entry point, which checks
# the GPU driver and turns on CUDA forward compatibility if the driver is older than the image.
#
# NVIDIA's script prints a banner, which would spoil the output of `deploy` or `check --json`. So
# its stdout goes to stderr, and descriptor 3 carries the real stdout past it. Every step is an
# `exec`, so that tritonpipe is the process that gets the signal to stop.
exec /opt/nvidia/nvidia_entrypoint.sh sh -c 'exec tritonpipe "$@" >&3 3>&-' sh "$@" 3>&1 >&2
