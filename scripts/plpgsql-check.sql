-- Prints a line for each fault that plpgsql_check finds in the extension's PL/pgSQL.
CREATE EXTENSION pg_incql_evidence;
CREATE EXTENSION plpgsql_check;

SELECT format('%s:%s: %s', p.oid::regprocedure, finding.lineno, finding.message)
FROM pg_proc p
LEFT JOIN LATERAL (SELECT tgrelid, tgnewtable FROM pg_trigger WHERE tgfoid = p.oid LIMIT 1) t ON true
CROSS JOIN LATERAL plpgsql_check_function_tb(
    p.oid, coalesce(t.tgrelid, 0), newtable => t.tgnewtable, fatal_errors => false) finding
WHERE p.pronamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
  AND p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql');
