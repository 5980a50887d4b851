"""COPY into incql.intake never loses a row in silence, nor adds one to a run that has ended."""

import io

import psycopg2
import pytest

from histories import call
from stored import report, root, start
from support import wait_until

COPY = "COPY incql.intake (run, scope, lifecycle, outcome, assurance) FROM stdin (FORMAT csv)"


def lines(run, count, outcome="passed"):
    return "".join(f"{run},t/{n},complete,{outcome},verified\n" for n in range(count))


def copy(db, source):
    db.connection.cursor().copy_expert(COPY, source)


def refusal(db, source):
    with pytest.raises(psycopg2.Error) as caught:
        copy(db, source)
    assert db.value("SELECT count(*) FROM incql.observations") == 0
    return caught.value.pgcode


def test_copy_is_refused_with_triggers_off_and_after_the_end(db):
    run = start(db)
    with db.another(options="-c session_replication_role=replica") as fresh:
        assert refusal(fresh, io.StringIO(lines(run, 3))) == "55000"
    call(db, "finish_run", run)
    assert refusal(db, io.StringIO(lines(run, 3))) == "IQ021"


def test_a_run_that_ends_in_mid_copy_fails_it(db):
    run = start(db)

    class EndsTheRun(io.StringIO):
        def read(self, size):
            if not (text := super().read(size)):
                with db.another() as other:
                    wait_until(lambda: other.run(
                        "SELECT 1 FROM pg_stat_progress_copy WHERE datname = current_database()"
                        " AND tuples_processed > 0"), "the first rows")
                    call(other, "finish_run", run)
            return text

    assert refusal(db, EndsTheRun(lines(run, 5000))) == "IQ021"


def test_a_failure_that_commits_after_the_end_closes_the_gate(db):
    run = start(db)
    report(db, run, ["t/a"])
    with db.another() as slow:
        slow.run("BEGIN")
        copy(slow, io.StringIO(lines(run, 1, "failed")))
        call(db, "finish_run", run, True)
        slow.run("COMMIT")
    assert root(db) == "complete mixed verified:2/2" and not call(db, "passes", "t")
