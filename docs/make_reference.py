"""Writes docs/reference/ from the docstrings of the exported names: python docs/make_reference.py

griffe reads the source without importing it, so the pages are the same under any Python or jax.
"""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "reference"
PACKAGES = ("fleet", "rul", "routing", "dispatch", "railway", "custom", "core", "agents")
LINE_LENGTH = 88
PARSING = {"returns_multiple_items": False, "returns_named_value": False, "warnings": False}
NOTICE = "<!-- Written by docs/make_reference.py. Change the docstrings, and run it again. -->"


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    top = griffe.load("maintlog", search_paths=[ROOT], docstring_parser="google")
    packages = [top, *(top[name] for name in PACKAGES)]
    return {f"{package.name}.md": page(package) for package in packages}


def page(package: griffe.Module) -> str:
    stub = Path(package.filepath).with_suffix(".pyi").read_text("utf-8")
    names = [name for name in re.findall(r" as (\w+)$", stub, re.M) if name not in PACKAGES]
    names.sort(key=lambda name: (not name.islower(), name))  # Functions, and then what they give.
    contents = ", ".join(f"[`{name}`](#{anchor(package[name], name)})" for name in names)
    entries = [block for name in names for block in entry(package[name], name, depth=2)]
    summary = package.docstring.value.partition("\n\n")[0]
    return "\n\n".join([NOTICE, f"# `{package.path}`", summary, contents, *entries]) + "\n"


def title(member: griffe.Object, name: str) -> str:
    """A class says that it is one, or `Cloning` and `cloning` would share an anchor."""
    return f"class `{name}`" if member.is_class else f"`{name}`"


def anchor(member: griffe.Object, name: str) -> str:
    return title(member, name).replace("`", "").replace(" ", "-").lower()


def entry(member: griffe.Object, name: str, depth: int) -> list[str]:
    """The heading, signature and docstring, and those of the documented members."""
    blocks = [f"{'#' * depth} {title(member, name)}"]
    if member.is_function and "property" not in member.labels:
        blocks.append(f"```py\n{signature(member)}\n```")
    if member.is_class and member.bases:
        blocks.append(f"Based on {', '.join(f'`{base}`' for base in member.bases)}.")
    for section in member.docstring.parse(**PARSING) if member.docstring else ():
        blocks.append(describe(section, member))
    if member.is_class or member.is_module:
        for child_name, child in member.members.items():
            is_public = not child_name.startswith("_") or child_name == "__call__"
            if is_public and not child.is_alias and child.docstring:
                blocks += entry(child, f"{name}.{child_name}", depth + 1)
    return blocks


def signature(function: griffe.Function) -> str:
    """On one line if it fits, and otherwise with a line for each parameter."""
    kinds = griffe.ParameterKind
    stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}
    parts, is_starred = [], False
    for parameter in function.parameters:
        if parameter.kind is kinds.keyword_only and not is_starred:
            parts.append("*")
        is_starred |= parameter.kind in (kinds.keyword_only, kinds.var_positional)
        part = stars.get(parameter.kind, "") + parameter.name
        if parameter.annotation:
            part += f": {parameter.annotation}"
        if parameter.default and parameter.kind not in stars:
            part += f" = {parameter.default}"
        if parameter.name not in ("self", "cls"):
            parts.append(part)
    result = f" -> {function.returns}" if function.returns else ""
    short = f"{function.name}({', '.join(parts)}){result}"
    if len(short) <= LINE_LENGTH:
        return short
    return "\n".join([f"{function.name}(", *(f"    {part}," for part in parts), f"){result}"])


def describe(section: griffe.DocstringSection, owner: griffe.Object) -> str:
    """One section of a docstring, as Markdown."""
    kind = section.kind.value
    if kind == "text":
        return section.value
    if kind == "admonition":
        return f"{section.title}:\n\n{section.value.description}"
    if kind in ("returns", "yields"):
        return f"**{kind.title()}:** {one_line(section.value[0].description)}"
    items = [
        f"- {label(item, owner) if kind != 'raises' else f'`{item.annotation}`'}: "
        + one_line(item.description)
        for item in section.value
    ]
    return "\n".join([f"**{kind.title()}**", "", *items])


def label(item: griffe.DocstringNamedElement, owner: griffe.Object) -> str:
    """A parameter's name; or a field's, with its default, which no signature shows."""
    field = owner.all_members.get(item.name) if owner.is_class else None
    if field is None or not field.is_attribute or field.value is None:
        return f"`{item.name}`"
    value = str(field.value)
    is_default = value != item.name and not value.startswith("dataclasses.field")
    return f"`{item.name} = {value}`" if is_default else f"`{item.name}`"


def one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, "utf-8")
