"""What the renderer, the stages and the client agree on: tensors, settings, options, results."""
