"""The docs' commands, programs, outputs and links. BUILD_NOTES.md says how to mark their blocks."""

import math
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from maintlog.launch.main import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = ("results",)  # It takes hours.
ALWAYS_RUN = ("walkthrough-dispatcher",)

NUMBER = re.compile(r"(?<![\w:.-])[-+]?\d[\d,]*(?:\.\d+)?(?:e-\d+)?(?![\w:-])")
TIMINGS = re.compile(r"\b(?:seconds|steps per second|iterations)\b")
PROGRESS = re.compile(r"^\w+: \d+%.*\n", re.MULTILINE)
# Another processor rounds differently, and training makes that grow.
TOLERANCE = {"rel_tol": 0.1, "abs_tol": 0.05}


class Block(NamedTuple):
    language: str
    marks: list[str]
    text: str


def blocks(page):
    found = re.findall(r"^```(\w+)(.*)\n((?s:.*?))^```", page.read_text("utf-8"), re.MULTILINE)
    return [Block(language, marks.split(), text) for language, marks, text in found]


def run_blocks(page, folder):
    """Runs a page as its reader would. Yields each block of output, and what was printed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    last_folder = folder / ".last-folder"
    settings = {"PATH": path, "PYTHONUNBUFFERED": "1", "LAST_FOLDER": str(last_folder)}
    printed = ""
    for block in blocks(page):
        if "output" in block.marks:
            yield block, printed
        elif block.marks and block.marks[0].startswith("file="):
            (folder / block.marks[0].removeprefix("file=")).write_text(block.text, "utf-8")
        elif block.language in ("sh", "python"):
            done = subprocess.run(
                program(block),
                cwd=folder,
                env=os.environ | settings,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            printed = PROGRESS.sub("", done.stdout)
            assert done.returncode == (2 if "refused" in block.marks else 0), printed
            if last_folder.exists():
                folder = Path(last_folder.read_text().strip())


def program(block):
    if block.language == "python":
        return [sys.executable, "-c", block.text]
    script = block.text.replace("make demo", "maintlog demo")
    script = re.sub(r"^(make|pip|\. \.venv)\b.*", "", script, flags=re.MULTILINE)  # Done already.
    return ["bash", "-ec", f'{script}\npwd > "$LAST_FOLDER"']


def without_timings(text):
    """The lines, without the numbers that stand under a heading such as `seconds`."""
    lines, right_edges = [], set()
    for line in text.splitlines():
        if not line:
            right_edges = set()
        lines.append(
            NUMBER.sub(lambda one, at=right_edges: "" if one.end() in at else one[0], line)
        )
        right_edges = {heading.end() for heading in TIMINGS.finditer(line)} or right_edges
    return lines


def is_alike(shown, printed):
    """Whether two lines have the same words, and nearly the same numbers."""
    words = [NUMBER.sub("#", line).split() for line in (shown, printed)]
    numbers = [
        [float(number.replace(",", "")) for number in NUMBER.findall(line)]
        for line in (shown, printed)
    ]
    pairs = zip(*numbers, strict=False)
    return words[0] == words[1] and all(math.isclose(*pair, **TOLERANCE) for pair in pairs)


def agrees(shown, printed):
    """Whether two lists of lines are alike, where a shown `...` stands for any lines."""
    if not shown:
        return not printed
    if shown[0].strip() == "...":
        return any(agrees(shown[1:], printed[skipped:]) for skipped in range(len(printed) + 1))
    return bool(printed) and is_alike(shown[0], printed[0]) and agrees(shown[1:], printed[1:])


def has_the_form(shown, printed):
    """Whether each shown line was printed somewhere, with any digits and any closing reason."""

    def form(line):
        without_reason = re.split(r";|(?<=\d): ", line)[0]
        return re.sub(r"\d[\d,.]*", "#", without_reason).split()

    forms = [form(line) for line in ["...", *printed]]
    return all(form(line) in forms for line in shown)


def is_true(block, printed):
    compare = has_the_form if "varies" in block.marks else agrees
    return compare(without_timings(block.text), without_timings(printed))


@pytest.mark.parametrize(
    ("marks", "printed", "expected"),
    [
        ([], "name    cost  seconds\nJ01   10.400   99.000\n\nnote: a\ndone", True),
        ([], "name    cost  seconds\nJ01   12.000    1.000\ndone", False),
        ([], "name    cost  seconds\nJ02   10.000    1.000\ndone", False),
        ([], "name    cost  seconds\nJ01   10.000    1.000\ndone\nmore", False),
        (["varies"], "name    cost  seconds\nJ02   77.000    1.000\ndone", True),
        (["varies"], "name   price  seconds\nJ01   10.000    1.000\ndone", False),
    ],
)
def test_outputs_may_differ_by_noise_and_timing_alone(marks, printed, expected):
    shown = Block("text", marks, "name    cost  seconds\nJ01   10.000    1.000\n...\ndone")
    assert is_true(shown, printed) == expected


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=() if page.stem in ALWAYS_RUN else pytest.mark.slow)
        for page in PAGES
        if page.stem not in NOT_RUN
        and any(one.language in ("sh", "python") for one in blocks(page))
    ],
)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    outputs = run_blocks(page, tmp_path)
    wrong = [
        f"shown:\n{block.text}printed:\n{printed}"
        for block, printed in outputs
        if not is_true(block, printed)
    ]
    assert not wrong, "\n".join(wrong)


def test_every_link_has_its_target():
    for page in [*PAGES, ROOT / "BUILD_NOTES.md", *ROOT.glob("docs/reference/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
                ]
                assert anchor in anchors, (page, anchor)


def test_every_command_has_flags_that_exist(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    every_block = [block for page in PAGES for block in blocks(page)]
    for block in every_block:
        if block.marks and block.marks[0].endswith(".flags"):
            Path(block.marks[0].removeprefix("file=")).write_text(block.text, "utf-8")
    code = "".join(block.text for block in every_block if block.language == "sh")
    lines = re.findall(r"^maintlog [^$\n]*$", code.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        assert parse(shlex.split(line, comments=True)).command


def test_the_reference_is_that_of_todays_docstrings():
    pages = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["pages"]()
    written = {file.name: file.read_text("utf-8") for file in ROOT.glob("docs/reference/*.md")}
    stale = [name for name in pages | written if pages.get(name) != written.get(name)]
    assert not stale, "run `python docs/make_reference.py`"
    assert "- `wind_farm`: Whether" in pages["fleet.md"]
