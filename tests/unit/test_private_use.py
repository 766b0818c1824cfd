"""pynetdicom's private parts stay in one module, so that an upgrade has one place to check."""

import ast
from pathlib import Path

import cemnode

PACKAGE = Path(cemnode.__file__).parent
PRIVATE_MODULES = {f"pynetdicom.{name}" for name in ("dimse", "dimse_messages", "dul", "fsm")}
PRIVATE_NAMES = {"dul", "dimse", "__class__", "AssociationSocket", "RequestHandler"}
DOCUMENTED = {"_config"}


def private_uses(source):
    """In a module that imports pynetdicom: its lower layers, and others' underscored names."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {node.name for node in nodes if isinstance(node, ast.alias)}
    if not any(name.startswith("pynetdicom") for name in imported):
        return set()
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {
        node.attr
        for node in attributes
        if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }
    names = imported | {node.attr for node in attributes}
    parts = {part for name in names for part in name.split(".")}
    underscored = {part for part in parts if part.startswith("_") and not part.endswith("__")}
    return names & (PRIVATE_MODULES | PRIVATE_NAMES) | (underscored - own - DOCUMENTED)


def test_only_one_module_uses_private_parts():
    uses = {
        path.relative_to(PACKAGE).as_posix(): found
        for path in PACKAGE.rglob("*.py")
        if (found := private_uses(path.read_text()))
    }
    assert {"dul", "_idle_timer", "pynetdicom.dimse"} <= uses.pop("net/internals.py")
    assert uses == {}
