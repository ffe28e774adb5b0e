"""A load generator, and what Triton's statistics say of the load."""
