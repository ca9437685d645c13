"""The plan as a web page."""
