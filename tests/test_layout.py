"""Packages reach each other only through their `__init__`. import-linter checks the layers."""

import ast
from pathlib import Path

import neutralcvx

PACKAGE = Path(neutralcvx.__file__).parent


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
