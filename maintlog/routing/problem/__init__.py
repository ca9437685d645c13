"""A user's problem: its stops, distances and rules, and its solution."""
