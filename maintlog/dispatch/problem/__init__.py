"""The problem: networks of assets, their files, and the environment."""
