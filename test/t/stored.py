"""Small steps that the tests of stored state share."""

from histories import call

DIFFERENCES = """
    WITH s AS (SELECT c::text FROM incql.current_state c WHERE assertion = %s),
         p AS (SELECT r::text FROM incql.project(%s) r)
    (SELECT 'stored', * FROM s EXCEPT ALL SELECT 'stored', * FROM p)
    UNION ALL (SELECT 'projected', * FROM p EXCEPT ALL SELECT 'projected', * FROM s)"""


def differences(db, name):
    return db.run(DIFFERENCES, name, name)


def start(db, name="t", **declaration):
    call(db, "declare_assertion", name, **declaration)
    return call(db, "start_run", name, "s", "t")


def report(db, run, scopes, outcome="passed", **more):
    for scope in scopes:
        call(db, "observe", run, scope, "complete", outcome, "verified", **more)


def root(db, name="t"):
    assert differences(db, name) == []
    return db.value("""SELECT concat_ws(' ', lifecycle, outcome, assurance_summary)
                       FROM incql.current_state WHERE scope = %s""", name)
