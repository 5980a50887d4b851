"""Running the examples of a page of the manual, with a test's own addresses in them."""

import re

from support import PROJECT


def blocks(page, language, replacements=None):
    text = (PROJECT / "docs" / page).read_text()
    for old, new in (replacements or {}).items():
        text = text.replace(old, str(new))
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def cells(output):
    """What psql has printed, without its rules, its padding and its counts of rows."""
    return [[cell.strip() for cell in line.split("|")] for line in output.splitlines()
            if line.strip("-+ ") and not re.fullmatch(r"\(\d+ rows?\)", line)]


def run_in_psql(db, sql, directory):
    script = directory / "recipe.sql"
    script.write_text(sql)
    return cells(db.output_of("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", script))
