"""The thesis's agent: n-step quantile-regression double Q-learning on one network."""
