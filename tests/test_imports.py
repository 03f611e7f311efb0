"""The package's layering, read from its source. Imports inside functions count too."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A part may import only those before it.
ORDER = [
    *("errors", "limits", "files", "geometry", "rigs", "fields", "specs", "fingerprints", "layers", "models", "io"),
    *("datasets", "evaluation", "training", "serving", "plotting", "comparison", "cli", "__main__"),
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("spl_tf/**/*.py")
}


def imported_by(path):
    """The package's modules that a file imports. The top one is left out, since it imports nothing by itself."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import."
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return found & set(MODULES) - {"spl_tf"}


IMPORTS = {module: imported_by(path) for module, path in MODULES.items() if module != "spl_tf"}


def test_imports_follow_the_order_of_the_parts():
    def rank(module):
        return ORDER.index(module.split(".")[1])

    assert [(user, used) for user, all_used in IMPORTS.items() for used in all_used if rank(used) > rank(user)] == []


def test_there_is_no_import_cycle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(IMPORTS)
