import ast
from pathlib import Path

import stream_cluster.kafka


def is_foreign_private(node):
    is_private = isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.startswith("__")
    return is_private and ast.unparse(node.value) != "self"


def test_one_module_touches_the_private_names_of_other_objects():
    paths = Path(stream_cluster.kafka.__file__).parent.rglob("*.py")
    touching = [path.name for path in paths if any(map(is_foreign_private, ast.walk(ast.parse(path.read_text()))))]
    assert touching == ["internals.py"]
