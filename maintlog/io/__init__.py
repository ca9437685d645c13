"""Configs, tables, run directories and checkpoints."""
