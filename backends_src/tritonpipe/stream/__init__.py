"""Token requests from a host process, answered in order through a pipe."""
