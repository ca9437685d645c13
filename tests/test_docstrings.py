"""Every exported name has a reference docstring."""

import dataclasses
import importlib
import inspect
import re

import pytest

PACKAGES = [
    "",
    ".agents",
    ".core",
    ".custom",
    ".dispatch",
    ".fleet",
    ".railway",
    ".routing",
    ".rul",
]


def exported(package):
    module = importlib.import_module(f"maintlog{package}")
    return [getattr(module, name) for name in module.__all__]


def unlisted(names, docstring):
    return [name for name in names if not re.search(rf"^\s+\**{name}:", docstring, re.MULTILINE)]


@pytest.mark.parametrize("package", PACKAGES)
def test_functions_document_their_arguments_and_results(package):
    faults = {}
    for function in filter(inspect.isfunction, map(inspect.unwrap, exported(package))):
        docstring, signature = function.__doc__ or "", inspect.signature(function)
        missing = unlisted(signature.parameters, docstring)
        gives_result = signature.return_annotation is not None and "Iterator[None]" not in str(
            signature
        )
        if gives_result and not re.search("Returns:|Yields:", docstring):
            missing.append("Returns")
        if missing or not docstring:
            faults[function.__name__] = missing
    assert not faults


@pytest.mark.parametrize("package", PACKAGES)
def test_classes_document_their_fields(package):
    faults = {}
    for kind in filter(inspect.isclass, exported(package)):
        docstrings = "\n".join(base.__doc__ or "" for base in kind.__mro__)
        fields = getattr(kind, "_fields", ())
        if dataclasses.is_dataclass(kind):
            fields = [field.name for field in dataclasses.fields(kind)]
        flaxs_own = {"parent", "name"} if hasattr(kind, "apply") else set()
        missing = unlisted(sorted(set(fields) - flaxs_own), docstrings)
        if missing or not kind.__doc__ or kind.__doc__.startswith(f"{kind.__name__}("):
            faults[kind.__name__] = missing
    assert not faults
