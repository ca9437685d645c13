"""Forecasts of remaining life in the form that decisions need: by period, and binned."""
