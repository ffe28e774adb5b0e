"""`tritonpipe stream`: answers a parent process's token requests, in order, through a pipe."""
