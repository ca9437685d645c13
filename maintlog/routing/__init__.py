"""Routing: a solver for users' stops, and learned 2-opt (thesis chapters 5 and 6).

`__init__.pyi` lists the names. They load on first use, so that the solver starts without Flax.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
