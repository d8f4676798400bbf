"""The folders, what each may import, and what stays unimported."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = [
    ["common"],
    ["envs", "estimators", "features", "policies"],
    ["experience", "wrappers"],
    ["reporting", "truth"],
    ["agents"],
    ["studies"],
    ["scripts"],
]
ROW = {folder: row for row, folders in enumerate(ROWS) for folder in folders}


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            parts = (node.module or node.names[0].name).split(".")
            if node.level == 2:
                yield parts[0]
            elif parts[0] == "wislstd" and len(parts) > 1:
                yield parts[1]


def test_the_packages_listed_are_the_folders_on_disk():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert set(listed["tool"]["setuptools"]["packages"]) == {
        "wislstd",
        *(f"wislstd.{folder}" for folder in folders),
    }
    assert folders == set(ROW)


@pytest.mark.parametrize("folder", ROW)
def test_a_folder_imports_only_from_rows_below_its_own(folder):
    for path in (ROOT / folder).glob("*.py"):
        upward = {name for name in imported_folders(path) if ROW[name] >= ROW[folder]} - {folder}
        assert not upward, path.name


def test_the_package_and_its_help_import_nothing_heavy():
    code = (
        "import sys, wislstd.scripts.main as m\n"
        "m.main(['--help'])\n"
        "[__import__('wislstd.scripts.' + name.replace('-', '_')) for name in m.COMMANDS]\n"
        "assert not {'numpy', 'torch', 'numba', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
