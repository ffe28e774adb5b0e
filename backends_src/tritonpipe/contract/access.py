"""How a request carries the API key."""

API_KEY_VARIABLE = "TRITONPIPE_API_KEY"
API_KEY_HEADER = "x-api-key"
GRPC_API_KEY_HEADER = f"triton-grpc-protocol-{API_KEY_HEADER}"
"""Triton looks for a gRPC key under this prefix."""
