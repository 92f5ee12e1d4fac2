import re
from collections import Counter

from tests.servers import ROOT


def test_a_public_class_name_has_one_meaning():
    source = "\n".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    counts = Counter(re.findall(r"^class ([A-Z]\w*)", source, re.MULTILINE))
    assert "SettledSpec" in counts
    assert [name for name, count in counts.items() if count > 1] == []
