import ast
import subprocess
import sys

LAYERS = {
    "core": set(),
    "agents": {"core"},
    "io": {"core"},
    "checking": {"core", "io", "dispatch", "fleet", "railway", "routing", "rul"},
    "custom": {"core", "agents", "io"},
    "dispatch": {"core", "agents", "io"},
    "fleet": {"core", "io", "dispatch", "routing", "rul"},
    "railway": {"core", "agents", "io"},
    "rul": {"core", "agents", "io"},
    "routing": {"core", "agents", "io"},
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way(root):
    packages = {path.parent.name for path in (root / "maintlog").glob("*/__init__.py")}
    assert packages == LAYERS.keys()
    for package, below in LAYERS.items():
        for file in (root / "maintlog" / package).rglob("*.py"):
            used = {name.split(".")[1] for name in imported(file) if name.startswith("maintlog.")}
            assert used <= below | {package}, file


def test_importing_and_help_load_nothing_heavy():
    program = """
import os, sys
before = dict(os.environ)
import maintlog.launch.main
maintlog.launch.main.parse(["maintlog", "dispatch", "evaluate", "M1-Q1-C1"])
assert not {"jax", "numpy", "pydantic"} & sys.modules.keys() and os.environ == before
maintlog.routing.solve, maintlog.railway.evaluate
assert "flax" not in sys.modules
maintlog.fleet.plan, maintlog.routing.evaluate
assert not {"rlax", "matplotlib"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_shipped_weights_are_small(root):
    folders = list(root.glob("maintlog/*/weights/*"))
    assert len(folders) == 6
    for folder in folders:
        assert sum(file.stat().st_size for file in folder.rglob("*")) < 5e6
