import ast
from pathlib import Path

import xilrl


def test_what_type_checkers_see_is_what_can_be_imported():
    tree = ast.parse(Path(xilrl.__file__).with_suffix(".pyi").read_text())
    declared = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    imported = {}
    exec("from xilrl import *", imported)
    assert {"train", "Plant"} < declared == set(imported) - {"__builtins__"}
