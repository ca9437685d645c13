"""The default model: a survival curve, from age and from whichever sensors help."""
