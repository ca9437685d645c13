"""The search behind `route solve`."""
