"""The recipes of docs/nightly.md, as they are printed."""

import json
import os
import re
import subprocess

import junitparser
import pytest

from support import PROJECT, scratch_directory, wait_until

PAGE = next(PROJECT.glob("docs/**/nightly.md"))
TABLES = """
    CREATE TABLE old_orders AS SELECT n AS id, n / 10 AS day FROM generate_series(0, 29) n;
    CREATE TABLE new_orders AS TABLE old_orders;
    SELECT incql.verify('orders', 'old_orders', 'new_orders', '{id}', '{day}')"""
BREAK = "DELETE FROM new_orders WHERE id IN (1, 21)"


def recipe(language, containing):
    (text,) = [block for block in re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.S)
               if containing in block]
    return text


def test_pg_cron_records_a_failed_night_and_prunes(db, new_cluster):
    if not db.run("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this server has no pg_cron")
    cluster = new_cluster()
    cluster.configure("shared_preload_libraries = pg_cron", f"cron.host = '{cluster.directory}'")
    cluster.stop()
    cluster.start()
    with cluster.connect() as nightly:
        nightly.run(f"CREATE EXTENSION pg_incql_evidence; {TABLES}; {BREAK}")
        nightly.run(recipe("sql", "cron.schedule"))

        # Nobody waits for two o'clock, or even for the next minute.
        nightly.run("SELECT cron.alter_job(jobid, '@reboot') FROM cron.job")
    cluster.stop()
    cluster.start()
    with cluster.connect() as nightly:
        ended = """SELECT status, return_message FROM cron.job_run_details
                   WHERE status IN ('succeeded', 'failed') ORDER BY jobid"""
        check, pruning = wait_until(lambda: (rows := nightly.run(ended))[1:] and rows, "the jobs")
        assert (check.status, pruning.status) == ("failed", "succeeded")
        assert "orders/day=2" in check.return_message
        assert nightly.column("SELECT differences FROM incql.run_results ORDER BY run_id") == [0, 2]
        assert nightly.column("SELECT kind FROM incql.removals") == ["prune"]


@pytest.mark.parametrize("change, code, failures", [("SELECT 1", 0, 0), (BREAK, 1, 2)])
def test_the_ci_step_leaves_its_results_and_fails_with_the_gate(db, change, code, failures):
    db.run(f"{TABLES}; {change}")
    work = scratch_directory()
    done = subprocess.run(["sh", "-c", recipe("sh", "junit")], cwd=work, capture_output=True,
                          env={**os.environ, "PGDATABASE": db.dbname})
    assert done.returncode == code, done.stderr
    assert junitparser.JUnitXml.fromfile(str(work / "orders.xml")).failures == failures


def test_every_query_of_the_dashboard_gives_a_reader_rows(db):
    db.run(f"""{TABLES}; {BREAK}; SELECT incql.verify('orders');
               SELECT incql.waive('orders/day=0', 'known', 'T-1'); SET ROLE a_reader""")
    dashboard = json.loads((PAGE.parent / "grafana.json").read_text())
    assert db.column(dashboard["templating"]["list"][1]["query"]) == ["orders"]
    answers = {}
    for panel in dashboard["panels"]:
        query = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 > now() - interval '1 day'",
                       panel["targets"][0]["rawSql"]).replace("$assertion", "'orders'")
        answers[panel["title"]] = db.run(query)
    assert len(answers) == 8 and all(answers.values())
    assert answers["Shut gates"] == [(1,)]
    assert [row.differences for row in answers["Differences"]] == [0, 2]
