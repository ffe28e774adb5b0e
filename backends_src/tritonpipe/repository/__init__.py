"""From `pipelines.yaml` to a Triton model repository. Nothing here opens a model or a socket."""
