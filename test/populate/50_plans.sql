SELECT incql_internal.attest_constraint('unique_key', 'lake.orders', '{id}', NULL, 'contract', '{v1}');
INSERT INTO incql.plans
    (assertion_id, status, requested_assurance, strategy, steps, rewrites, constraint_ids,
     required_evidence, available_evidence, rejected, coverage, adapter_requirements, profile,
     profile_version, diagnostics)
SELECT id, 'blocked', 'verified', 'partition_digest', '[]', '[]', '{}', '[]', '[]', '[]', '{}', '[]',
       'exact', 1, '[]'
FROM incql.assertions WHERE name = 'compared';
INSERT INTO incql.plan_decisions (plan_id, decision, reason) SELECT id, 'approved', 'agreed' FROM incql.plans;
