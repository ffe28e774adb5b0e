"""Proves an installation on its own hardware: `tritonpipe selfcheck`."""
