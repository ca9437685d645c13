"""Optimal policies of small networks."""
