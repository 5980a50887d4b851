"""Reports, as a browser's parser, a Markdown renderer and a CI server read them."""

import collections
import html.parser
import json

import junitparser
import markdown_it
import psycopg2
import pytest

from export_support import HOSTILE, SECRETS, become, every_state, migration
from histories import History, call, seeds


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
    assert {"failed (waived)", "missing: 1, source rows: 3, target rows: 2; Only the source rows "
            "that pass a filter are compared.", "test orders purged", "TICKET-412",
            "rows_filtered", "internally_computed",
            "left out: rows_filtered"} <= set(page.texts("td"))
    assert [secret for secret in SECRETS if secret in text] == []
    assert set(db.column("SELECT step ->> 'planned_step' FROM incql.plans, "
                         "jsonb_array_elements(steps) step")) < set(page.texts("td"))
    assert "It does not yet cover" in text
    assert Page(report(db, "orders")).texts("strong") == ["Not accepted"]

    db.run("RESET ROLE; SELECT incql.seal()")
    text = report(db, "orders")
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
            "h1 h2 p strong ul li table thead tbody tr th td pre code".split())
        assert page.texts("h1") == [f"{reported}: verification report"]
        assert page.texts("td").count(" ".join(HOSTILE.split())) == 5

        (waived,) = cases(db, reported, "{waived}")[1][f"{name}/waived"]
        assert waived.message == f"waived by postgres: {HOSTILE} (TICKET-1)"
        assert isinstance(waived, junitparser.Skipped)

    call(db, "waive", f"{name}/failed", "a\x01\ufffe", "T")
    assert "a\ufffd\ufffd" in cases(db, name, "{waived}")[1][f"{name}/failed"][0].message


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
        assert len(page.cells()) == db.value(
            "SELECT leaves FROM incql.current_state WHERE scope = %s", name)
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
