SELECT incql.declare_term('Revenue', '{public.b.amount}', 'What was paid');
SELECT incql.retract(incql.declare_relationship('public.a', 'derives_from', 'public.b'), 'a guess');
SELECT incql.declare_relationship('shop.public.a', 'exports_to', 'lake/a', source_namespace => 'pg://ops',
                                  target_namespace => 's3://lake');
SELECT incql.declare_binding('pg://ops', prefix => 'shop.');
SELECT incql.restrict_node('hr.salaries');
SELECT incql.evidence_graph();
