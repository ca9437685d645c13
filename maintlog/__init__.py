"""Maintenance and logistics in JAX: predict failures, plan the work, and route it.

Importing this package loads nothing heavy and changes no global setting. `__init__.pyi` lists the
names, which load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
