"""The docs' commands, programs and links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from maintlog.launch.main import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


RUNNABLE = [page for page in PAGES if blocks(page) and page.stem != "results"]  # That takes hours.


def test_every_link_has_its_target():
    for page in [*PAGES, ROOT / "BUILD_NOTES.md"]:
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
    code = "".join(code for page in PAGES for _, code in blocks(page)).replace("\\\n", "")
    lines = [line for line in code.splitlines() if re.fullmatch(r"maintlog [^$]*", line)]
    assert len(lines) > 20
    for line in lines:
        assert parse(shlex.split(line, comments=True)).command


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_every_command_and_program_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in blocks(page):
        code = re.sub(r"^make test.*", "", code.replace("make demo", "maintlog demo"), flags=re.M)
        program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*program, code], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
