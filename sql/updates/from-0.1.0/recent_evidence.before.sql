-- It gains the run.
DROP INDEX incql.observations_by_scope;
