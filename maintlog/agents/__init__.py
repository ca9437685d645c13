"""Learners that know no domain.

Each has a class of settings, and a function in the module of its own name that builds it, such as
`agents.qrdqn.qrdqn`. `__init__.pyi` lists the names, which load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
