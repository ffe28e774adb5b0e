"""One file for each detector family. Each has a `decode` from raw outputs to `Candidates`."""
