"""Whatever a user can reach has a COMMENT and a place in the manual, and nothing else has."""

import json
import re

import pytest

from support import PROJECT

REFERENCE = PROJECT / "docs/reference.md"


def text_of(*patterns):
    """Less the reference, which names everything by construction."""
    return "\n".join(path.read_text() for pattern in patterns for path in PROJECT.glob(pattern)
                     if path != REFERENCE)


@pytest.fixture
def public_objects(db):
    found = json.loads(db.output_of("psql", "-XqAt", "-f", PROJECT / "scripts/surface.sql"))
    return [public for public in found if public["kind"] not in ("operator", "cast")]


def test_every_public_object_has_a_comment(public_objects):
    assert [public["name"] for public in public_objects if not public["comment"]] == []


def test_the_reference_is_up_to_date(db):
    assert REFERENCE.read_text() == db.output_of(PROJECT / "scripts/surface.py", "reference"), (
        "run make reference")


def test_the_manual_names_exactly_the_public_objects(public_objects):
    named = set(re.findall(r"(?<![\w/.-])incql\.[a-z_]+\b", text_of("README.md", "docs/*.md")))
    existing = {public["name"] for public in public_objects}
    assert sorted(existing - named) == []
    assert sorted(set(re.findall(r"(incql\.\w+)\(", text_of("docs/*.md"))) - existing) == []


def test_signatures_in_the_manual_name_the_real_arguments(public_objects):
    arguments = {public["name"]: [part.split()[0] for part in public["parts"]]
                 for public in public_objects}
    signatures = re.findall(r"^\| `(incql\.\w+)\(([a-z_?, ]+)\)`", text_of("docs/*.md"), re.M)
    assert len(signatures) > 30
    assert [name for name, listed in signatures
            if listed.replace("?", "").split(", ") != arguments[name]] == []


def test_the_manual_lists_exactly_the_error_codes():
    raised = set(re.findall(r"'(IQ\d\d\d)'", text_of("sql/install/*.sql")))
    raised |= {"IQ" + "".join(digits) for digits in re.findall(
        r"INCQL_SQLSTATE\('(\d)', '(\d)', '(\d)'\)", text_of("src/*/*.[ch]"))}
    assert set(re.findall(r"^\| `(IQ\d\d\d)`", text_of("docs/errors.md"), re.M)) == raised


def test_every_page_is_in_the_readme():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", text_of("README.md")))
    assert linked == {page.name for page in PROJECT.glob("docs/*.md")}


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them from headings. It numbers those that repeat."""
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
             for heading in re.findall(r"^#+ +(.*?) *$", prose_of(page), re.M)]
    return {f"{name}-{repeats}" if (repeats := names[:place].count(name)) else name
            for place, name in enumerate(names)}


def broken_links(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    return [link for link in links if "://" not in link and not resolves(link)]


def test_every_link_and_anchor_resolves():
    pages = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
    assert [(page.name, link) for page in pages for link in broken_links(page)] == []


def test_what_counts_as_a_broken_link(tmp_path):
    (tmp_path / "other.md").write_text("# Is `it` shut?\n## Rows\n## Rows\n```sh\n# code\n```\n")
    (tmp_path / "page.md").write_text("""# Top
        [a](#top) [b](other.md) [c](other.md#is-it-shut) [d](other.md#rows-1) `[e](quoted)`
        [f](#rows) ![g](gone.png) [`h`](other.md#code) [i](other.md#rows-2)""")
    assert broken_links(tmp_path / "page.md") == ["#rows", "gone.png", "other.md#code",
                                                  "other.md#rows-2"]
