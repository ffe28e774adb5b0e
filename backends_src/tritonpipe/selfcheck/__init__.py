"""`tritonpipe selfcheck`: tests an installation's answers and speed on its own hardware."""
