"""Readings, logs and lifetime tables, cut into lives and checked."""
