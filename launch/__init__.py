"""The `maintlog` command: the only place with flags or printing."""
