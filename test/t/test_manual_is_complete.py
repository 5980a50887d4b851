"""Whatever a user can reach has a COMMENT and a place in the manual, and nothing else has."""

import re

from support import PROJECT

PUBLIC_OBJECTS = """
    SELECT 'incql.' || proname AS name, obj_description(oid, 'pg_proc') AS comment
    FROM pg_proc WHERE pronamespace = 'incql'::regnamespace
    UNION ALL
    SELECT 'incql.' || relname, obj_description(oid, 'pg_class')
    FROM pg_class WHERE relnamespace = 'incql'::regnamespace AND relkind IN ('r', 'v')
    UNION ALL
    SELECT 'incql.' || typname, obj_description(t.oid, 'pg_type')
    FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
    WHERE typnamespace = 'incql'::regnamespace AND typcategory <> 'A'
      AND coalesce(c.relkind, 'c') = 'c'
    UNION ALL
    SELECT name, short_desc FROM pg_settings WHERE name LIKE 'incql.%'"""


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in PROJECT.glob(pattern))


def test_every_public_object_has_a_comment(db):
    assert [row.name for row in db.run(PUBLIC_OBJECTS) if not row.comment] == []


def test_the_manual_names_exactly_the_public_objects(db):
    db.run("LOAD 'pg_incql_evidence'")
    named = set(re.findall(r"(?<![\w/.-])incql\.[a-z_]+\b", text_of("README.md", "docs/*.md")))
    existing = {row.name for row in db.run(PUBLIC_OBJECTS)}
    assert sorted(existing - named) == []
    assert sorted(set(re.findall(r"(incql\.\w+)\(", text_of("docs/*.md"))) - existing) == []


def test_the_manual_lists_exactly_the_error_codes():
    raised = set(re.findall(r"'(IQ\d\d\d)'", text_of("sql/install/*.sql")))
    raised |= {"IQ" + "".join(digits) for digits in re.findall(
        r"INCQL_SQLSTATE\('(\d)', '(\d)', '(\d)'\)", text_of("src/*/*.[ch]"))}
    assert set(re.findall(r"^\| `(IQ\d\d\d)`", text_of("docs/errors.md"), re.M)) == raised


def test_every_page_is_in_the_readme():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", text_of("README.md")))
    assert linked == {page.name for page in PROJECT.glob("docs/*.md")}
