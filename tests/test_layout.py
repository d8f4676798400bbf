"""The folders, what each may import, and what stays unimported."""

import ast
import graphlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = [
    ["common"],
    ["envs", "estimators", "features", "policies"],
    ["experience"],
    ["dynamics", "reporting", "truth", "wrappers"],
    ["fitting"],
    ["assessment"],
    ["agents"],
    ["studies"],
    ["scripts"],
]
ROW = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: path
    for folder in ROW
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The package's own modules that one imports anywhere, as tuples of names."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names = tuple(node.module.split(".")) if node.module else ()
            if node.level or names[0] == "wislstd":
                home = module[: -node.level] + names if node.level else names[1:]
                for alias in node.names:
                    found = (*home, alias.name), (*home, alias.name, "__init__"), home
                    yield next((one for one in found if one in MODULES), (*home, "__init__"))


def test_the_packages_listed_are_the_folders_on_disk():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ROW)
    packages = {".".join(["wislstd", *module[:-1]]) for module in MODULES}
    assert set(listed["tool"]["setuptools"]["packages"]) == {"wislstd", *packages}


@pytest.mark.parametrize("folder", ROW)
def test_a_folder_imports_only_from_rows_below_its_own(folder):
    for module in (module for module in MODULES if module[0] == folder):
        used = {other[0] for other in imports(module)} & ROW.keys()
        assert not {name for name in used if ROW[name] >= ROW[folder]} - {folder}, module


def test_no_imports_go_in_a_circle():
    graph = {module: set(imports(module)) & MODULES.keys() - {module} for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_package_and_its_help_import_nothing_heavy():
    code = (
        "import sys, wislstd.scripts.main as m\n"
        "m.main(['--help'])\n"
        "[__import__('wislstd.scripts.' + name.replace('-', '_')) for name in m.COMMANDS]\n"
        "assert not {'numpy', 'torch', 'numba', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
