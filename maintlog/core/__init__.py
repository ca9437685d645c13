"""Environments, policies and learners as pure functions, and the loops that run them. No I/O."""
