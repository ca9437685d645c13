"""Replays of a fleet's history under the planner and under simple rules."""
