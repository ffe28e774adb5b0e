"""Everything that runs in torch. No other package imports it."""

import os

from tritonpipe.machine import has_huge_pages

# OpenMP reads this once, as torch loads. By default its idle threads spin for milliseconds on
# cores that the other stages need; this is just long enough to bridge one op and the next.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# oneDNN keeps a kernel for each shape that it has met, and by default up to a thousand.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "192")
os.environ.setdefault("LRU_CACHE_CAPACITY", "8")
# torch then asks for huge pages for its large tensors; see `heap`.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", str(int(has_huge_pages())))
# ONNX Runtime would report to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
