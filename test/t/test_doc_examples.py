"""Every SQL example in the manual is among the inputs of pg_regress, so that none can rot."""

import re

import pytest

from support import PROJECT

BLOCK = re.compile(r"^(?P<mark> *<!-- not run: *\w.*-->\s*?\n)? *```(?P<language>\w*)\n"
                   r"(?P<text>(?s:.*?))^ *```$", re.MULTILINE)
LOOKS_LIKE_SQL = re.compile(r"\s*(SELECT|CALL|CREATE|ALTER|GRANT|WITH|INSERT|UPDATE|SET)\b")
QUOTED_OR_COMMENT = re.compile(r"('[^']*')|--.*")


def statements(text):
    """Without comments, layout, or the ";" or "\\gset" that ends each."""
    text = QUOTED_OR_COMMENT.sub(lambda found: found[1] or "", text)
    pieces = re.split(r";|\\gset.*|^ *(\\.*)", text, flags=re.MULTILINE)
    return [" ".join(piece.split()) for piece in pieces if piece and piece.strip()]


def not_run(page, inputs):
    known = set(statements(inputs))
    return [statement for block in BLOCK.finditer(page) if not block["mark"]
            and (block["language"] == "sql"
                 or not block["language"] and LOOKS_LIKE_SQL.match(block["text"]))
            for statement in statements(block["text"]) if statement not in known]


@pytest.mark.parametrize("page", [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))],
                         ids=lambda page: page.name)
def test_examples_are_run(page):
    inputs = ";".join(path.read_text() for path in PROJECT.glob("sql/*.sql"))
    missing = not_run(page.read_text(), inputs)
    assert not missing, "these are in no sql/*.sql:\n" + "\n".join(missing)


@pytest.mark.parametrize("page, missing", [
    ("```sql\nSELECT\n  1;  -- it's one\n```", []),
    ("```sql\nSELECT 1;\nSELECT 2;\n```", ["SELECT 2"]),
    ("```sql\nSELECT '--a';\n```", ["SELECT '--a'"]),
    ("```sql\nSELECT 3 AS n;\n```", []),
    ("```sql\nSELECT 3;\n```", ["SELECT 3"]),
    ("```\nSELECT 2;\n```\n```sh\nmake\n```", ["SELECT 2"]),
    ("<!-- not run: needs a restart -->\n```sql\nSELECT 2;\n```\n```sql\nSELECT 4;\n```",
     ["SELECT 4"]),
    ("<!-- not run: -->\n```sql\nSELECT 2;\n```", ["SELECT 2"]),
], ids=["layout", "absent", "quoted", "gset", "shortened", "untagged", "marked", "no_reason"])
def test_what_counts_as_run(page, missing):
    assert not_run(page, "\\pset null -\nSELECT 1; SELECT '--b';\nSELECT 3 AS n \\gset") == missing
