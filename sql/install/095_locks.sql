-- The only reader of pg_locks. src/common/locks.h has the kinds of advisory lock, and what the two
-- halves of each one's key mean.
CREATE VIEW incql_internal.locks AS
SELECT CASE WHEN l.locktype = 'relation' THEN 'relation'
            WHEN l.locktype <> 'advisory' THEN NULL
            WHEN l.objsubid = 18769 THEN 'run_writer'
            WHEN l.objsubid = 18770 THEN 'runner'
            WHEN l.objsubid = 18771 THEN 'runner_slot'
            WHEN l.objsubid = 18772 THEN 'loader'
            WHEN l.objsubid = 18773 THEN 'turn' END AS kind,
       l.classid::bigint AS first_key, l.objid::bigint AS second_key, l.relation, l.mode, l.granted, l.pid,
       l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database()) AS is_here
FROM pg_locks l;
GRANT SELECT ON incql_internal.locks TO incql_reader;
