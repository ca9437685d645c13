"""Maintenance and logistics in JAX: predict failures, plan the work, and route it.

Importing this package loads nothing heavy and changes no global setting. The domains, `rul`,
`dispatch`, `routing`, `railway` and `fleet`, are imported on first use.
"""

import importlib
from types import ModuleType

from maintlog.core.errors import DivergedError, InputError
from maintlog.runtime import configure, join

__all__ = ["DivergedError", "InputError", "configure", "join"]


def __getattr__(name: str) -> ModuleType:
    if name in ("dispatch", "fleet", "railway", "routing", "rul"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
