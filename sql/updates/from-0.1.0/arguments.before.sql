-- These gain arguments, and so become other objects. arguments.after.sql hands their privileges on.
CREATE TABLE incql_internal.earlier_privileges AS
SELECT p.oid AS routine, p.proname AS name, i.initprivs AS as_installed, p.proacl AS as_found
FROM pg_proc p JOIN pg_init_privs i ON (i.classoid, i.objoid) = (p.tableoid, p.oid)
WHERE p.pronamespace = 'incql'::regnamespace AND p.proname IN ('passes', 'gate', 'verify_and_gate', 'report',
    'where_does_field_come_from', 'where_does_term_come_from', 'what_depends_on', 'which_outputs_depend_on',
    'which_products_consume_contract', 'which_runtime_jobs_wrote');

ALTER FUNCTION incql.passes RENAME TO passes_0_1;
ALTER FUNCTION incql.passes_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.gate RENAME TO gate_0_1;
ALTER FUNCTION incql.gate_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.report RENAME TO report_0_1;
ALTER FUNCTION incql.report_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.where_does_field_come_from RENAME TO where_does_field_come_from_0_1;
ALTER FUNCTION incql.where_does_field_come_from_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.where_does_term_come_from RENAME TO where_does_term_come_from_0_1;
ALTER FUNCTION incql.where_does_term_come_from_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.what_depends_on RENAME TO what_depends_on_0_1;
ALTER FUNCTION incql.what_depends_on_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_outputs_depend_on RENAME TO which_outputs_depend_on_0_1;
ALTER FUNCTION incql.which_outputs_depend_on_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_products_consume_contract RENAME TO which_products_consume_contract_0_1;
ALTER FUNCTION incql.which_products_consume_contract_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_runtime_jobs_wrote RENAME TO which_runtime_jobs_wrote_0_1;
ALTER FUNCTION incql.which_runtime_jobs_wrote_0_1 SET SCHEMA incql_internal;

-- No object can depend on a procedure.
DROP PROCEDURE incql.verify_and_gate;
