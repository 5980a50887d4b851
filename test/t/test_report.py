"""Reports, as a browser's parser, a Markdown renderer and a CI server read them."""

import collections
import html.parser
import json
import re

import junitparser
import markdown_it
import psycopg2
import pytest

from export_support import HOSTILE, SECRETS, become, every_state, migration
from histories import History, call, seeds
from support import PROJECT


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.open = [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.open = {"tag": tag, "text": "", **dict(attributes)}
        self.elements.append(self.open)

    def handle_endtag(self, tag):
        self.open = None

    def handle_data(self, data):
        if self.open:
            self.open["text"] += data

    def texts(self, tag):
        return [element["text"] for element in self.elements if element["tag"] == tag]

    def facts(self):
        return dict(zip(self.texts("dt"), self.texts("dd")))

    def row(self, first, width):
        """The cells of the last row that begins so."""
        cells = self.texts("td")
        start = len(cells) - 1 - cells[::-1].index(first)
        return cells[start:start + width]

    def cells(self):
        return [e for e in self.elements if e["tag"] == "i" and "title" in e]


def report(db, name, format="html", accept="{verified,proven}"):
    return call(db, "report", name, format, accept)


def cases(db, name, accept):
    suites = junitparser.JUnitXml.fromstring(report(db, name, "junit", accept).encode())
    found = {case.name: case.result for suite in suites for case in suite}
    assert suites.tests == len(found)
    return suites, found


def test_the_map_tells_states_apart_without_colour(db):
    every_state(db)
    page = Page(report(db, "mixed"))
    assert page.texts("strong") == ["Not accepted"]
    assert {cell["title"].split(":")[0]: cell["text"] for cell in page.cells()} == {
        "mixed/verified": "✓", "mixed/sampled": "S", "mixed/attested": "A", "mixed/unknown": "?",
        "mixed/waived": "W", "mixed/failed": "×", "mixed/errored": "!", "mixed/~not reported": "–"}


def test_a_sign_off(db):
    migration(db)
    become(db, "incql_reader")
    text = report(db, "orders", accept="{verified,waived}")
    page = Page(text)
    assert page.texts("strong") == ["Accepted, with 1 waiver"]
    assert {"failed (waived)", "1 missing; 3 rows in the source, 2 in the target",
            "Only the source rows that pass a filter are compared.", 'dw."Daily ""Count"',
            "test orders purged", "TICKET-412",
            "rows_filtered", "internally_computed",
            "left out: rows_filtered"} <= set(page.texts("td"))
    assert [secret for secret in SECRETS if secret in text] == []
    assert set(db.column("SELECT step ->> 'planned_step' FROM incql.plans, "
                         "jsonb_array_elements(steps) step")) < set(page.texts("td"))
    assert "It does not yet cover" in text
    assert Page(report(db, "orders")).texts("strong") == ["Not accepted"]

    db.run("RESET ROLE; SELECT incql.seal()")
    text = report(db, "orders")
    assert [secret for secret in SECRETS if secret in text] == []
    assert "It covers every observation" in text
    assert db.run("SELECT * FROM incql.audit(%s)", *Page(text).texts("pre")) == []


def test_users_text_stays_text(db):
    name = db.value("SELECT incql.scope_name(%s)", HOSTILE)
    every_state(db, name)
    call(db, "declare_assertion_set", "set", [name], "a\x01\ufffe")
    for reported in name, "set":
        page = Page(report(db, reported))
        assert {e["tag"] for e in page.elements} <= set(
            "html head meta title style body h1 h2 h3 small div strong dl dt dd span i table tr th "
            "td p pre".split())
        assert {key for e in page.elements for key in e} <= set(
            "tag text lang charset http-equiv content name class title".split())
        assert page.texts("td").count(HOSTILE) == 5
        assert f"{name}/waived: failed, waived" in [cell["title"] for cell in page.cells()]

        renderer = markdown_it.MarkdownIt("commonmark").enable(["table", "strikethrough"])
        page = Page(renderer.render(report(db, reported, "markdown")))
        assert {e["tag"] for e in page.elements} <= set(
            "h1 h2 h3 p strong ul li table thead tbody tr th td pre code".split())
        assert page.texts("h1") == [f"{reported}: verification report"]
        assert page.texts("td").count(" ".join(HOSTILE.split())) == 5

        (waived,) = cases(db, reported, "{waived}")[1][f"{name}/waived"]
        assert waived.message == f"waived by postgres: {HOSTILE} (TICKET-1)"
        assert isinstance(waived, junitparser.Skipped)

    call(db, "waive", f"{name}/failed", "a\x01\ufffe", "T")
    assert "a\ufffd\ufffd" in cases(db, name, "{waived}")[1][f"{name}/failed"][0].message


def test_a_junit_failure_says_what_was_found(db):
    db.run("""CREATE TABLE was AS SELECT generate_series(1, 3) AS id;
              CREATE TABLE now AS SELECT 1 AS id;
              SELECT incql.verify('copy', 'was', 'now', '{id}')""")
    (failure,) = cases(db, "copy", "{verified}")[1]["copy"]
    assert failure.message.endswith("; 2 missing; 3 rows in the source, 1 in the target")


def test_reports_agree_with_the_gate_on_random_histories(db):
    met = collections.Counter()
    for seed in seeds(30):
        name = History(db, seed).grow().name
        accept = ("{verified}", "{attested,sampled,verified,waived}")[seed % 2]
        opens = call(db, "passes", name, accept)
        met[opens] += 1
        suites, found = cases(db, name, accept)
        assert (suites.failures + suites.errors == 0) == opens
        page = Page(report(db, name, accept=accept))
        assert page.texts("strong")[0].startswith("Accepted") == opens
        leaves = db.value("SELECT leaves FROM incql.current_state WHERE scope = %s", name)
        total, *counts = map(int, re.findall(r"\d+", page.texts("p")[0]))
        assert len(page.cells()) == total == sum(counts) == leaves
        assert sorted(counts) == sorted(
            collections.Counter(cell["class"] for cell in page.cells()).values())
        for scope in db.column("SELECT scope FROM incql.project(%s) WHERE own_assurance = 'waived'",
                               name):
            assert found[scope]
            met["waived"] += 1
    assert met[True] and met[False] and met["waived"]


def test_a_huge_population_keeps_its_failure_in_sight(db):
    call(db, "declare_assertion", "huge")
    run = call(db, "start_run", "huge")
    call(db, "observe", run, "huge", "running", "undetermined", "unknown", "population",
         expected_children=10 ** 9)
    db.run("SELECT incql.observe(%s, 'huge/' || n, 'complete', 'failed', 'attested') "
           "FROM generate_series(1, 201) n", run)
    text = report(db, "huge")
    marks = collections.Counter(cell["class"] for cell in Page(text).cells())
    assert marks == {"failed": 1, "missing": 19999}
    assert "A cell stands for 50000 partitions" in text
    assert "The first 200 of 201 rows are shown." in text


def test_it_sees_the_check_of_the_same_statement(db):
    db.run("CREATE TABLE t AS SELECT 1 AS id")
    text = db.value("SELECT incql.report(assertion, 'markdown') FROM incql.verify('t', 't', 't')")
    assert "**Accepted.**" in text
    assert json.loads(text.split("```")[1][4:])["type"] == "incql-checkpoint-1"
    for arguments, code in [(["t", "pdf"], "22023"), (["u"], "42704"), ([None], "22004")]:
        with pytest.raises(psycopg2.Error) as refusal:
            call(db, "report", *arguments)
        assert refusal.value.pgcode == code


def test_the_first_screen_of_a_schema(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new; CREATE VIEW old.unseen AS SELECT 1 AS one;
              CREATE TABLE old.t (id int PRIMARY KEY, day int, stamp int);
              CREATE TABLE new.t (LIKE old.t); CREATE TABLE old.empty (id int);
              CREATE TABLE new.empty (id int); CREATE TABLE old.gone ();
              INSERT INTO old.t SELECT n, n % 3 FROM generate_series(1, 1200) n;
              INSERT INTO new.t SELECT * FROM old.t WHERE id > 2;
              CREATE VIEW public.daily AS SELECT day FROM new.t;
              SELECT incql.capture_lineage('public');
              SELECT incql.verify_schema('old', 'new', options => '{"tables": {
                  "t": {"partition_by": ["day"], "ignore_columns": ["stamp"], "numeric_scale": 2},
                  "empty": {"source_filter": "id > 0"}}}')""")
    assert 'the filters of "new.empty" leave no rows' in "".join(db.connection.notices)
    page = Page(report(db, "new"))
    facts = page.facts()
    assert page.texts("p")[:2] == [
        "3 tables: 2 failed, 1 verified.",
        "To be accepted, every check must pass with evidence that is verified or proven."]
    assert facts["Source"].startswith(f'schema "old" in database "{db.dbname}" on this server')
    assert facts["Target"].startswith('schema "new" in')
    assert db.value("SELECT to_char(min(captured_at), 'YYYY-MM-DD HH24:MI:SS') "
                    "FROM incql.snapshots") in facts["Data read"]
    assert (facts["Rows"], facts["Differences"]) == (
        "1,200 in the source, 1,198 in the target", "2 missing")
    assert page.row("new.t (from old.t)", 7)[1:] == [
        "failed", "1,200", "1,198", "2 missing", "id",
        'ignore_columns: ["stamp"]; numeric_scale: 2']
    assert "public.daily" in page.texts("td")
    assert page.texts("h2")[0] == "Not checked" and page.texts("h2")[-1] == "Appendix"
    assert {"Snapshots", "Plans"} <= set(page.texts("h3"))
    for format in "html", "markdown", "junit":
        text = report(db, "new", format)
        for omission in ("old.unseen", "Not compared: stamp", "The filter left no rows",
                         "may count as equal", "definitions were not compared"):
            assert omission in text, format


def test_no_omission_is_cut_off(db):
    call(db, "declare_assertion", "many")
    db.run("""SELECT incql.observe(%s, 'many/' || n, 'complete', 'failed', 'attested',
                  diagnostics => format('[{"code": "late", "message": "file %%s"}]', n)::jsonb)
              FROM generate_series(1, 250) n""", call(db, "start_run", "many"))
    for format in "html", "markdown", "junit":
        assert len(set(re.findall(r"file (\d+)", report(db, "many", format)))) == 250


def test_an_acceptance_says_what_would_make_it_hollow(db):
    db.run("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS TABLE a")
    call(db, "verify", "full", "a", "b")
    call(db, "verify", "none", "a", "b",
         options='{"source_filter": "false", "target_filter": "false"}')
    call(db, "declare_assertion_set", "both", ["full", "none"])
    assert [Page(report(db, name)).texts("strong")[0] for name in ("full", "none", "both")] == [
        "Accepted", "Accepted, but no rows were checked", "Accepted, but a filter left no rows"]
    db.run("DROP TABLE b")
    page = Page(report(db, "full"))
    assert page.texts("strong") == ["Accepted, but a table has changed since"]
    assert page.texts("td")[0] == "public.b was dropped after the check."


def test_a_contract_counts_each_row_once(db):
    db.run("""CREATE TABLE orders AS SELECT n AS order_id, 1 AS customer_id, n - 2 AS total,
                  'open' AS state FROM generate_series(1, 300) n;
              CREATE TABLE customers AS SELECT 1 AS id;
              CREATE VIEW sales AS TABLE orders; CREATE VIEW people AS TABLE customers;
              SELECT incql.capture_lineage('public')""")
    call(db, "import_artifact", (PROJECT / "test/fixtures/orders.odcs.yaml").read_text())
    for name in "orders", "customers":
        call(db, "declare_binding", "contract:orders", name, f"public.{name}")
    call(db, "verify_contract", "orders")
    page = Page(report(db, "contract:orders"))
    assert re.fullmatch(r"\d+ clauses: 1 failed, .*verified.", page.texts("p")[0])
    assert page.facts()["Rows checked"] == "301"
    assert page.row("total.minimum", 3) == ["total.minimum", "failed", "300"]
    assert "public.sales" in page.row("public.orders", 2)[1]
    assert "public.customers" not in page.texts("td")


def test_a_failed_clause_was_checked_and_a_warning_may_fail(db):
    db.run("CREATE TABLE t AS SELECT NULL::int AS a, 1 AS extra")

    def check(fields):
        call(db, "import_artifact", json.dumps({
            "dataContractSpecification": "1.2.0", "id": "c", "models": {"t": {"fields": fields}}}))
        call(db, "declare_binding", "contract:c", "t", "public.t")
        call(db, "verify_contract", "c")

    def lenient(format):
        return db.value("SELECT incql.report('contract:c', %s, ignore_severities => '{warning}')",
                        format)

    check({"a": {"type": "text", "required": True}, "gone": {}})
    page = Page(lenient("html"))
    assert page.texts("strong") == ["Not accepted"] and "4 failed" in page.texts("p")[0]
    assert "Nothing was left out." in page.texts("p")

    check({"a": {"quality": [{"type": "library", "metric": "nullValues", "mustBe": 0,
                              "severity": "warning"}]}, "extra": {}})
    assert Page(report(db, "contract:c")).texts("strong") == ["Not accepted"]
    assert Page(lenient("html")).texts("strong") == [
        "Accepted, but a check of an ignored severity has failed"]
    suites = junitparser.JUnitXml.fromstring(lenient("junit").encode())
    assert (suites.failures, [suite.skipped for suite in suites]) == (0, [1])
    with pytest.raises(psycopg2.Error, match='Perhaps you meant "contract:c"'):
        report(db, "c")
    with pytest.raises(psycopg2.Error, match="Give the id alone"):
        call(db, "verify_contract", "contract:c")


def test_a_waiver_shows_the_login_and_takes_a_sets_scope(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new; CREATE TABLE old.t ();
              SELECT incql.verify_schema('old', 'new')""")
    scope = db.value("SELECT scope FROM incql.project('new') WHERE depth = 1")
    become(db, "incql_approver")
    call(db, "waive", scope, "retired", "T-1")
    assert db.row("SELECT scope, waived_by, login FROM incql.waivers") == (
        "new.t", "incql_approver", "postgres")
    for format in "html", "markdown", "junit":
        assert "postgres as incql_approver" in report(db, "new", format).replace("\\", "")
