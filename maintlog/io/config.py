"""TOML presets and files, `--set` overrides, and their validation."""

import functools
import tomllib
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from maintlog.core.errors import InputError
from maintlog.core.settings import Settings
from maintlog.io.files import PathLike, read_text

Config = TypeVar("Config")

_MOST_MEGABYTES = 20

_adapter: Callable[[Any], pydantic.TypeAdapter] = functools.cache(pydantic.TypeAdapter)


def presets(domain: str) -> list[str]:
    """The names of a domain's presets."""
    folder = resources.files("maintlog.configs") / domain
    return sorted(file.name.removesuffix(".toml") for file in folder.iterdir())


def read_config(
    domain: str, source: PathLike | Settings, overrides: Mapping[str, Any] | None, case: str = ""
) -> tuple[dict[str, Any], str]:
    """The values of a preset, a TOML file or a config, with `{"a.b": value}` overrides.

    A file may start from a preset, which it names in `extends`. Its table `cases.CASE` holds
    changes for that `case` alone.

    Returns:
        The values, not yet validated, and what to call them in a message.
    """
    values, origin = _read_source(domain, source)
    base = values.pop("extends", None)
    if base is not None:
        if base not in presets(domain):
            raise InputError(f"{origin}: extends: {base!r} is not a preset")
        inherited, _ = read_config(domain, base, None, case)
        values = _merge(inherited, values)
    cases = validate(dict[str, dict[str, Any]], values.pop("cases", {}), f"{origin}: cases")
    values = _merge(values, cases.get(case, {}))
    for name, value in (overrides or {}).items():
        *parents, last = name.split(".")
        table = values
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise InputError(f"{origin}: {name}: unknown key")
        table[last] = value
    return values, origin


def _read_source(domain: str, source: PathLike | Settings) -> tuple[dict[str, Any], str]:
    if isinstance(source, Settings):
        return as_dict(source), "the config"
    name = str(source)
    if name in presets(domain):
        preset = resources.files("maintlog.configs") / domain / f"{name}.toml"
        return tomllib.loads(preset.read_text("utf-8")), name
    if Path(name).exists():
        return read_toml(name), name
    raise InputError(
        f"{name}: no such file or preset; the presets are {', '.join(presets(domain))}"
    )


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _merge(base.get(name), value) for name, value in changes.items()}


def read_toml(path: PathLike) -> dict[str, Any]:
    """A file's values, not yet validated."""
    try:
        return tomllib.loads(read_text(path, _MOST_MEGABYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def parse_override(text: str) -> tuple[str, Any]:
    """Splits `a.b=value`. The value is TOML, where a bare word is a string."""
    name, value = _split_assignment("--set", text)
    return name, _parse_value(value)


def parse_sweep(text: str) -> tuple[str, list[Any]]:
    """Splits `a.b=1,2`, or `a.b=[8],[8,8]`, into the key and its values."""
    name, listed = _split_assignment("--sweep", text)
    values = _parse_value(f"[{listed}]")
    if isinstance(values, str):  # Some are bare words.
        values = [_parse_value(value.strip()) for value in listed.split(",")]
    return name, values


def _split_assignment(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{flag} {text}: expected KEY=VALUE")
    return name.strip(), value.strip()


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def validate(kind: type[Config], values: Any, origin: PathLike) -> Config:
    """Builds the dataclass `kind`, or names the keys at fault."""
    try:
        return _adapter(kind).validate_python(values)
    except pydantic.ValidationError as error:
        faults = [_describe(fault) for fault in error.errors()]
        more = [f"and {len(faults) - 3:,} more"] if len(faults) > 3 else []
        raise InputError(f"{origin}: {'; '.join(faults[:3] + more)}") from None


def validate_method(kinds: Sequence[type[Config]], values: Any, origin: PathLike) -> Config:
    """Builds the one of `kinds` whose `method` the values name, or without one the first."""
    named = {kind.method: kind for kind in kinds if hasattr(kind, "method")}  # type: ignore[attr-defined]
    method = values.get("method")
    if method is not None and str(method) not in named:
        raise InputError(f"{origin}: method: should be {' or '.join(named)}, not {method!r}")
    return validate(named.get(method, kinds[0]), values, origin)


def as_dict(config: Any) -> dict[str, Any]:
    """A config as plain data, as TOML and JSON hold it."""
    return _adapter(type(config)).dump_python(config, mode="json", exclude_none=True)


def _describe(fault: Any) -> str:
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]]
    key = "".join(parts).lstrip(".")
    cause = {"unexpected_keyword_argument": "unknown key", "missing": "missing"}.get(fault["type"])
    if cause is None:
        cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if isinstance(fault["input"], int | float | str):
            cause += f", not {fault['input']!r}"
    return f"{key}: {cause}" if key else cause


def first_difference(old: Any, new: Any, key: str = "") -> str | None:
    """Words for the first place where two pieces of plain data differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(f"{key}.{name}".lstrip("."), old.get(name), new.get(name)) for name in old | new]
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return f"{key} had {len(old)} entries, not {len(new)}"
        pairs = [
            (f"{key}[{index}]", *pair) for index, pair in enumerate(zip(old, new, strict=True))
        ]
    else:
        return None if old == new else f"{key} was {_show(old)}, not {_show(new)}"
    for name, old_part, new_part in pairs:
        if old_part != new_part:
            return first_difference(old_part, new_part, name)
    return None


def _show(value: Any) -> str:
    return "unset" if value in (None, "") else repr(value)
