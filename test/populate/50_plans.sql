SELECT incql_internal.attest_constraint('unique_key', 'lake.orders', '{id}', NULL, 'contract', '{v1}');
SELECT incql.verify('planned', 'engine_source', 'engine_target', '{id}',
                    options => '{"strategy": "keyed_digest", "weak_precondition": "ask"}');
SELECT incql.approve_run(run_id, 'the loader makes the key') FROM incql.pending_approvals;
SELECT incql.verify('planned', options => '{"strategy": "keyed_digest", "weak_precondition": "ask"}');
