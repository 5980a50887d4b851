CREATE EXTENSION pg_incql_evidence;
\pset null -
SELECT incql.declare_assertion('orders');
SELECT incql.observe(incql.start_run('orders'), 'orders', 'complete', 'failed', 'attested');

SELECT incql.seal() AS checkpoint \gset
SELECT * FROM incql.audit(:'checkpoint');

SELECT leaf_index, tree_size, incql.verify_inclusion(leaf_hash, leaf_index, tree_size, path, root)
FROM incql.inclusion_proof('incql.observations', 1);
SELECT incql.verify_consistency(old_size, old_root, tree_size, root, path)
FROM incql.consistency_proof(3);

ALTER TABLE incql.observations DISABLE TRIGGER ALL;
UPDATE incql.observations SET outcome = 'passed';
SELECT kind, records, id, detail FROM incql.audit(:'checkpoint');

DROP EXTENSION pg_incql_evidence;
