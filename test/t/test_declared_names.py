"""A declaration warns of a local name that lacks its schema."""

DECLARATIONS = [
    "declare_term('T', ARRAY[%s])",
    "declare_relationship(%s, 'derives_from', 'dw.other')",
    "declare_relationship('dw.other', 'derives_from', %s)",
    "declare_binding('pg://host', 'outside', %s)",
    "restrict_node(%s)",
    "declare_assertion('a', subjects => ARRAY[%s])",
    "declare_assertion('a', inputs => ARRAY[%s])",
]
MEANT = {
    "t": "dw.t or public.t",
    "t.v": "public.t.v",
    '"Odd.one".é': 'dw."Odd.one".',
    "public.t": None,
    "dw.t": None,  # though public.dw has a column t
    "t.later": None,
    "runs": None,
    "s3://bucket/t": None,
    "1t": None,
    't."': None,
}


def hints(db, call, name):
    db.connection.notices.clear()
    db.run("SELECT incql." + call, name)
    return [notice.split("HINT:")[1] for notice in db.connection.notices if "WARNING" in notice]


def test_every_declaration_warns_alike(db):
    db.run("""SET client_min_messages = warning; CREATE TABLE t (v int); CREATE TABLE dw (t int);
              CREATE SCHEMA dw CREATE TABLE t () CREATE TABLE "Odd.one" (é int)""")
    for call in DECLARATIONS:
        for name, meant in MEANT.items():
            found = hints(db, call, name)
            assert [meant in hint for hint in found] == ([True] if meant else []), (call, name)
    assert hints(db, "declare_term('T', ARRAY[%s])", "public.t.v") == []
    assert hints(db, "restrict_node(%s, namespace => 'pg://host')", "t") == []
