"""Each requirement in docs/conformance.md names tests, and they exist."""

import re

from support import PROJECT


def exists(file, name):
    if file.endswith(".py"):
        return f"\ndef {name}(" in (PROJECT / "test/t" / file).read_text()
    # A description is a literal, which may be joined to the name of a case.
    description = re.escape(name.replace("'", "''"))
    return re.search(f"' ?{description}:? ?'", (PROJECT / "test/pgtap" / file).read_text())


def test_every_requirement_names_tests_that_exist():
    sections = re.split(r"^## ", (PROJECT / "docs/conformance.md").read_text(), flags=re.M)
    tables = [re.findall(r"^\|.*", text, re.M)[2:] for text in sections if text.startswith("RFC")]
    assert len(tables) == 3 and all(tables)
    for row in sum(tables, []):
        named = [test.split(": ", 1) for test in re.findall(r"`([^`]+)`", row.split("|")[3])]
        assert named and [test for test in named if not exists(*test)] == [], row
