"""Packages reach each other only through their `__init__`, and scripts only through `__all__`.

import-linter checks the layers.
"""

import ast
import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import pytest

import neutralcvx
from neutralcvx.cli._command import spell

PACKAGE = Path(neutralcvx.__file__).parent
ROOT = Path(__file__).parent.parent
SCRIPTS = sorted([*ROOT.glob("experiments/**/*.py"), *ROOT.glob("paper_figures/**/*.py")])
NAMEDTUPLE = {"_asdict", "_fields", "_make", "_replace"}


def test_no_package_imports_anothers_private_module():
    imports = [
        (path.relative_to(PACKAGE).parts[0], f"{node.module}.{name.name}".split("."))
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("neutralcvx.")
        for name in node.names
    ]
    foreign = [(owner, parts) for owner, parts in imports if parts[1] != owner]
    assert len(foreign) > 100
    assert [(owner, parts) for owner, parts in foreign if parts[2].startswith("_")] == []


def texts_of(tree):
    """The string literals that are no docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    literals = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [str(node.value) for node in literals if node not in docstrings]


def test_only_the_command_line_spells_a_flag():
    spelling = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(
            re.search("--[a-zA-Z]", text) for text in texts_of(ast.parse(path.read_text("utf-8")))
        )
    }
    assert spelling == {"cli"}


def test_no_option_is_spelt_before_its_reader_is_known():
    early = [
        path
        for path in PACKAGE.rglob("*.py")
        if "from neutralcvx._terms import" in (text := path.read_text("utf-8"))
        for statement in ast.parse(text).body
        if isinstance(statement, ast.Assign)
        and re.search(r"\b(option[.(]|pooling\()", ast.unparse(statement.value))
    ]
    assert early == []


def test_every_option_that_the_front_end_names_is_a_flag():
    sources = [
        path for name in ("io", "tables", "report") for path in (PACKAGE / name).glob("*.py")
    ]
    names = {x for path in sources for x in re.findall(r"\boption\.(\w+)", path.read_text("utf-8"))}
    assert len(names) > 40
    assert [name for name in names if spell(name) is None] == []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMEDTUPLE


def is_public(path):
    """Whether each step of a dotted path is a public package, or a name in its `__all__`."""
    module, *names = path.split(".")
    if any(map(is_private, names)):
        return False
    owner = import_module(module)
    for name in names:
        if not ismodule(owner) or name in getattr(owner, "__all__", ()) or name.endswith("__"):
            return True
        try:
            owner = import_module(f"{owner.__name__}.{name}")
        except ModuleNotFoundError:
            return False
    return True


def imported_names(tree):
    """Each import's local name, what that name stands for, and the whole path imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for name in node.names:
                path = f"{node.module}.{name.name}"
                yield name.asname or name.name, path, path
        elif isinstance(node, ast.Import):
            for name in node.names:
                top = name.name.partition(".")[0]
                yield name.asname or top, name.name if name.asname else top, name.name


def trespasses(source):
    """The places where a script goes beyond neutralcvx's public names, or replaces one."""
    tree = ast.parse(source)
    imports = list(imported_names(tree))
    meanings = {local: meaning for local, meaning, _ in imports}

    def path_of(node):
        first, dot, rest = ast.unparse(node).partition(".")
        return meanings[first] + dot + rest if first in meanings else ""

    def is_ours(path):
        return path.partition(".")[0] == "neutralcvx"

    found = [path for _, _, path in imports if is_ours(path) and not is_public(path)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            path = path_of(node)
            is_foreign = is_private(node.attr) and ast.unparse(node.value) != "self"
            is_replaced = not isinstance(node.ctx, ast.Load)
            if is_foreign or (is_ours(path) and (is_replaced or not is_public(path))):
                found.append(ast.unparse(node))
        elif isinstance(node, ast.Call) and node.args:
            function = path_of(node.func) or ast.unparse(node.func)
            texts = [str(one.value) for one in node.args if isinstance(one, ast.Constant)]
            if function == "setattr" or function.startswith("unittest.mock.patch"):
                # Only what is plainly another library's may be patched.
                is_fault = is_ours(path_of(node.args[0]) or "neutralcvx")
            elif function == "getattr":
                is_fault = any(map(is_private, texts))
            else:
                is_import = function == "importlib.import_module"
                is_fault = is_import and any(map(is_ours, texts))
            found += [ast.unparse(node)] * is_fault
    return found


def test_experiments_and_figures_use_public_names_only():
    assert len(SCRIPTS) > 30
    found = {path: trespasses(path.read_text("utf-8")) for path in SCRIPTS}
    assert {str(path.relative_to(ROOT)): names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from neutralcvx._validation import check_choice",
        "from neutralcvx.plots._style import styled",
        "from neutralcvx.plots import _style",
        "from neutralcvx.plots import literal",
        "import neutralcvx.plots._style",
        "import neutralcvx.plots as p; p.literal",
        "from neutralcvx import plots; plots.literal",
        "import neutralcvx; neutralcvx.plots.literal",
        "from importlib import import_module; import_module('neutralcvx.plots._style')",
        "model._fit_path()",
        "getattr(model, '_fit_path')",
        "from neutralcvx.solvers import SCP; SCP.solve = None",
        "from neutralcvx.solvers import SCP; setattr(SCP, 'solve', None)",
        "from unittest.mock import patch; patch.object(owner, method)",
        "from unittest import mock; mock.patch('neutralcvx.solvers.SCP')",
    ],
)
def test_each_way_past_the_public_names_is_found(source):
    assert trespasses(source)
