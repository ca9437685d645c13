"""The track's POMDP: its model, environment, Bayes filter and model-based policies."""
