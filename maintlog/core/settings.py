"""Building blocks of configs: frozen dataclasses whose types state their bounds."""

from typing import Annotated, ClassVar, TypeAlias

from annotated_types import Ge, Gt, Le

Count: TypeAlias = Annotated[int, Ge(1), Le(10**9)]
Size: TypeAlias = Annotated[int, Ge(1), Le(2**16)]
Width: TypeAlias = Annotated[int, Ge(1), Le(2048)]
Positive: TypeAlias = Annotated[float, Gt(0)]
NonNegative: TypeAlias = Annotated[float, Ge(0)]
Fraction: TypeAlias = Annotated[float, Ge(0), Le(1)]


class Settings:
    """Base of every config. `io.config.validate` refuses unknown keys and numbers not finite."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid", "allow_inf_nan": False}
