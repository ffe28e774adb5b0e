"""What our container image expects of whoever runs it."""

IMAGE_TAG = "tritonpipe:local"
REPOSITORY_PATH = "/model_repository"
MODELS_PATH = "/models"
"""Local weights."""
CACHE_PATH = "/cache"
"""Downloaded weights."""
HUB_TOKEN_VARIABLE = "HF_TOKEN"
"""For private and gated models on the Hugging Face hub."""
USER_ID = 1000
"""That of `triton-server` in NVIDIA's image."""
REST_PORT = 8080
READY_ROUTE = "/v2/health/ready"
LIVE_ROUTE = "/v2/health/live"
SHARED_MEMORY_GIB = 1
"""Tensors reach the stages through shared memory, and the usual 64 MB is too little."""
STOP_SECONDS = 40
"""Triton gives open requests 30 s."""


def serve_arguments(repository: str = REPOSITORY_PATH) -> list[str]:
    """For the image's entry point, which passes them to `tritonpipe`."""
    return ["serve", "--repo", repository, "--host", "0.0.0.0"]
