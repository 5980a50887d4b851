# Writers, refreshes and readers of stored state, interleaved. refresh() is what the worker runs.

setup
{
    CREATE EXTENSION pg_incql_evidence;
    CREATE FUNCTION report(scope text, key text DEFAULT NULL) RETURNS bigint LANGUAGE sql
    RETURN incql.observe(1, scope, 'complete', 'passed', 'attested', idempotency_key => key);
    CREATE VIEW root AS
    SELECT assurance_summary, (SELECT count(*) FROM incql.check_stored_state()) AS differences,
           (SELECT backlog > 0 FROM incql.worker_status) AS has_backlog
    FROM incql.current_state WHERE scope = 't';
    DO $$ BEGIN PERFORM incql.declare_assertion('t'), incql.start_run('t'), incql.refresh(); END $$;
}
teardown
{
    DROP VIEW root;
    DROP FUNCTION report;
    DROP EXTENSION pg_incql_evidence;
}

session a
step a_begin    { BEGIN; }
step a_writes   { SELECT report('t/a'); }
step a_keyed    { SELECT report('t/same', 'key'); }
step a_refresh  { SELECT incql.refresh(); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_writes   { SELECT report('t/b'); }
step b_same     { SELECT report('t/a'); }
step b_keyed    { SELECT report('t/same', 'key'); }
step b_refresh  { SELECT incql.refresh(); }

session r
step r_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step r_reads    { SELECT * FROM root; }
step r_refresh  { SELECT incql.refresh(); }
step r_events   { SELECT id, scope FROM incql.events(1); }
step r_end      { ROLLBACK; }

# The lower id commits after the higher one has been stored.
permutation a_begin a_writes b_writes b_refresh r_reads r_events a_commit r_reads r_events b_refresh r_reads

# A rollback releases the events behind it, and takes its own refresh with it.
permutation a_begin a_writes a_refresh b_writes r_events a_rollback r_events r_reads

# Writers wait neither for a refresh nor for a writer of the same scope. A second refresh does.
permutation a_begin a_writes a_refresh b_same b_writes b_refresh r_reads a_commit r_reads

# The same idempotency key is the one thing that writers wait on.
permutation a_begin a_keyed b_keyed a_commit r_reads

# An old snapshot keeps its own state, and cannot store it over a newer one.
permutation a_writes r_repeatable r_reads b_writes b_refresh r_reads r_refresh r_end r_reads
