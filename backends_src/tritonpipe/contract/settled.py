"""How a caller learns what a stage settled at load, where its config says only `auto`.

Triton has no route for that. So a stage answers a request that has the parameter `ASK` with a
refusal whose message is a JSON object. A refusal needs no outputs, and safely ends an ensemble.
"""

from pydantic import BaseModel

ASK = "tritonpipe.settled"


class Settled(BaseModel, frozen=True, defer_build=True):
    """Each is None if the stage has no such thing."""

    iou_threshold: float | None = None
    class_names: tuple[str, ...] | None = None
    """By the ids in a reply that has no names. Empty if the model has none."""
    mask_token: str | None = None
