"""Presets, as `<domain>/<preset>.toml`."""
