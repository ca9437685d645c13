"""The drift networks: the `history` model, which is also a part of the default one."""
