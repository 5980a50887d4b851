"""Patterns mean what ECMA-262 says. The oracle is a JavaScript engine."""

import json
import os
import random
import subprocess

import psycopg2
import pytest

ORACLE = """
    const [patterns, values] = JSON.parse(require("fs").readFileSync(0, "utf8"));
    console.log(JSON.stringify(patterns.map(source => {
        try { const pattern = new RegExp(source); return values.map(v => pattern.test(v)); }
        catch { return null; }
    })))"""
TOKENS = r"""a b A 1 - _ . . ^ $ | * + ? *? {2} {1,} {0,2} { } {,2} ] ( ) ( ) (?: (?= (?! (?<= (?<!
    [ ] [ ] [^ [] [^] [a-b] [\w-.] [.-\d] [\s] [^\s] [\S] [^\Sa] [^\W] [\D1] [\b] [[:alpha:]] [a-]
    \d \D \w \W \s \S \b \B \n \r \t \v \f \0 \1 \2 \cJ \x41 \u00e9 \u2028 \. \- \/ é : = (?i) \A \h
    (?<=a) (a) (a|b) (a*) (?:a|) (?<n>a) \k<n>""".split()
CHARACTERS = "aaabbA1-_.:]{é \n\r\t\v\f\b\x85\xa0\u2028\u180e\ufeff\u0661\u212a"

RESULTS = """
    CREATE FUNCTION results(pattern text, subjects text[]) RETURNS boolean[] LANGUAGE plpgsql AS $$
    BEGIN
        RETURN ARRAY(SELECT incql_internal.matches(s, pattern) FROM unnest(subjects) s);
    EXCEPTION WHEN invalid_regular_expression THEN
        RETURN NULL;
    END $$"""


def test_a_pattern_matches_as_in_javascript_or_is_refused(db):
    rng = random.Random(262)
    patterns = ["".join(rng.choices(TOKENS, k=rng.randint(1, 6)))
                for _ in range(int(os.environ.get("PATTERN_TRIALS", 4000)))]
    values = ["", *set(CHARACTERS),
              *("".join(rng.choices(CHARACTERS, k=rng.randint(2, 5))) for _ in range(40))]
    wanted = json.loads(subprocess.run(["node", "-e", ORACLE], input=json.dumps([patterns, values]),
                                       stdout=subprocess.PIPE, text=True, check=True,
                                       env={**os.environ, "LD_PRELOAD": ""}).stdout)
    db.run(RESULTS)
    found = db.column("SELECT results(p, %s) FROM unnest(%s) p", values, patterns)
    assert [pattern for pattern, theirs, ours in zip(patterns, wanted, found)
            if ours not in (None, theirs)] == []
    assert sum(ours is not None for ours in found) > 0.75 * sum(w is not None for w in wanted)


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_a_character_is_a_code_point(new_database, encoding):
    db = new_database(f"ENCODING {encoding}")
    letter = "\U0001F600" if encoding == "UTF8" else "é"
    assert db.column("SELECT incql_internal.matches(v, p) FROM unnest(%s, %s) u (v, p)",
                     [letter, "é", "é"], ["^.$", r"^\p{L}$", r"\w"]) == [True, True, False]


def test_a_pattern_that_backtracks_without_end_is_named(db):
    db.run("CREATE TABLE t AS SELECT repeat('a', 40) || '!' AS v")
    db.run("SELECT incql.import_artifact(%s), incql.declare_binding('contract:c', 't', 'public.t')",
           json.dumps({"dataContractSpecification": "1.2.1", "id": "c", "models": {
               "t": {"fields": {"v": {"pattern": "^(a|aa)+$", "maxLength": 41}}}}}))
    db.run("SELECT incql.verify_contract('c'); SET ROLE incql_reader")
    [leaf] = db.run("""SELECT * FROM incql.project('contract:c')
                       WHERE is_leaf AND outcome <> 'passed'""")
    assert leaf.outcome == "unsupported" and '"^(a|aa)+$"' in leaf.diagnostics[0]["message"]


def test_a_match_can_be_cancelled(db):
    db.run("SET statement_timeout = '50ms'")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.run("SELECT incql_internal.matches(repeat('a', 1000000), 'a*[^a]')")
