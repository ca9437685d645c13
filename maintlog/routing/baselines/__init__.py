"""Construction and local-search heuristics that the learned policies are compared with."""
