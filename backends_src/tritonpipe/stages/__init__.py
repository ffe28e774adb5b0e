"""One Triton model per file. Only `backend` knows Triton's Python API.

The network stages import torch when they are created, not when they are imported: Triton imports
every model once more, in a process of its own, to auto-complete its config.
"""
