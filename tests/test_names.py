import ast
import re
from collections import defaultdict

from tests.servers import ROOT


def homes_of_types():
    """The modules that define each public class, and each alias of a type that another module imports."""
    paths = (ROOT / "app").rglob("*.py")
    sources = {".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text() for path in paths}
    nodes = (node for source in sources.values() for node in ast.walk(ast.parse(source)))
    imported = {(node.module, each.name) for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}
    homes = defaultdict(set)
    for module, source in sources.items():
        classes = re.findall(r"^class ([A-Z]\w*)", source, re.MULTILINE)
        aliases = re.findall(r"^([A-Z][a-z]\w*) = (?!TypeVar)", source, re.MULTILINE)
        for name in classes + [alias for alias in aliases if (module, alias) in imported]:
            homes[name].add(module)
    return homes


def test_a_public_type_name_has_one_meaning():
    homes = homes_of_types()
    assert (homes["SettledSpec"], homes["Floats"]) == ({"app.training.candidate"}, {"app.compute.arrays"})
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}
