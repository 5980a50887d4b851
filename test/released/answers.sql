-- What a database answers, a line for each row. A later version may add columns, and nothing else.
SET timezone = 'UTC';
SELECT jsonb_build_object('from', source, 'row', answer)
FROM (SELECT 'current_state', to_jsonb(r) FROM incql.current_state r
      UNION ALL SELECT 'waivers', to_jsonb(r) FROM incql.waivers r
      UNION ALL SELECT 'run_history', to_jsonb(r) FROM incql.run_history r
      UNION ALL SELECT 'current_constraints', to_jsonb(r) FROM incql.current_constraints r
      UNION ALL SELECT 'proof_results', to_jsonb(r) FROM incql.proof_results r
      UNION ALL SELECT 'lineage', to_jsonb(r) FROM incql.where_does_field_come_from('even_days.total') r
      UNION ALL SELECT 'impact', to_jsonb(r) FROM incql.what_depends_on('public.b.amount') r
      UNION ALL SELECT 'store_id', jsonb_build_object('id', incql.store_id())) rows (source, answer)
ORDER BY source, answer::text COLLATE "C";
