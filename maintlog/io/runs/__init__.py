"""Run directories: their files, their lock, their checkpoints, and training in them."""
