"""The thesis's models, which read a window of the latest readings."""
