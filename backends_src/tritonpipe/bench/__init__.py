"""`tritonpipe bench`: a load generator, and a report that adds Triton's own statistics."""
