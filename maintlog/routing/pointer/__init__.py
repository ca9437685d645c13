"""The thesis's pointer network, and its training."""
