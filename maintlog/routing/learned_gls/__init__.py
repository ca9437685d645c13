"""The light policy: guided local search with learned edge penalties."""
