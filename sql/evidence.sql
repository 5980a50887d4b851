CREATE EXTENSION IF NOT EXISTS pg_incql_evidence;
SELECT incql.declare_assertion('invoices') > 0 AS declared;
SELECT scope, lifecycle, outcome, evidence FROM incql.project('invoices');
