-- Recording artifacts, declarations, and who sees what.
SELECT plan(34);

CREATE FUNCTION edges(as_of timestamptz DEFAULT NULL) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT concat_ws(' ', source_name, edge_kind, target_name)
                 FROM incql.graph_edges_at(as_of => as_of) ORDER BY 1)
$$;

CREATE FUNCTION deliver(name text, content text, at timestamptz, hidden boolean DEFAULT false)
RETURNS text LANGUAGE sql AS $$
    SELECT status FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(name, 'catalog', 'test', content, at, hidden)], NULL,
        ARRAY[incql_internal.draft_edge(
            name, incql_internal.node('field', 'db.s.In', 'pg://me:hunter2@host', content),
            'value_lineage', incql_internal.node('field', 'out', 'file', 'x'), 'imported', 'test',
            event_time => at)])
$$;

SELECT is(deliver('m', 'b', '2026-01-02'), 'recorded', 'a new artifact is recorded');
SELECT is(deliver('m', 'b', '2026-01-02'), 'unchanged', 'a repeat changes nothing');
SELECT is(deliver('m', 'a', '2026-01-01'), 'outdated', 'an earlier revision that comes late is kept');
SELECT is(deliver('m', 'a', '2026-01-01'), 'unchanged', 'once');
SELECT is(edges(), '{db.s.In.b value_lineage out.x}', 'but does not displace the later one');
SELECT clock_timestamp() AS before \gset
SELECT is(deliver('m', 'c', '2026-01-03'), 'recorded', 'a later revision is recorded');
SELECT is(edges(), '{db.s.In.c value_lineage out.x}', 'and supersedes');
SELECT is(edges(:'before'), '{db.s.In.b value_lineage out.x}', 'while the past stays as it was');
SELECT results_eq('SELECT node_kind, namespace::text COLLATE "default" FROM incql.graph_nodes ORDER BY name',
                  $$VALUES ('relation', 'pg://host'), ('field', 'pg://host'), ('relation', 'file'),
                           ('field', 'file')$$, 'ends and their relations are nodes, less credentials');
SELECT is((incql_internal.node('relation', 'x', 'jdbc:h;Password=p;db=1')).namespace,
          'jdbc:h;Password=;db=1', 'key=value credentials go too');
SELECT deliver('z', 'c', '2026-01-05'), deliver('y', 'c', '2026-01-04') \gset
SELECT is((SELECT source_artifact FROM incql.graph_edges), 'z', 'an edge shows its latest statement');
SELECT is((SELECT source_id FROM incql.graph_edges),
          ('x' || left(encode(sha256('5:field9:pg://host1:c7:db.s.In'), 'hex'), 16))::bit(64)::bit(63)::bigint,
          'an id is the hash of the name');
SELECT is(incql_internal.node('relation', 'DW."orders".Total'),
          incql_internal.node('field', 'dw.orders', NULL, 'total'), 'local names are read as SQL');
SELECT throws_ok($$SELECT incql_internal.record_graph(
    ARRAY[incql_internal.draft_artifact('v', 'catalog', 'test', 'f')], NULL,
    ARRAY[incql_internal.draft_edge('v', incql_internal.node('relation', 'a'), 'derives_from',
                                    incql_internal.node('relation', 'b'), 'imported', 't', 'verified')])$$,
    '23514', NULL, 'an imported edge cannot be verified');

SET ROLE a_writer;
SELECT incql.declare_binding('pg://host', prefix => 'db.') AS binding \gset
SELECT is(incql.declare_binding('pg://host', prefix => 'db.'), :binding::bigint, 'a repeat has the same id');
RESET ROLE;
SELECT deliver('n', 'D', NULL) \gset
SELECT is(ARRAY(SELECT e FROM unnest(edges()) e WHERE e LIKE '%binds_to%' AND e NOT LIKE 'db.s.In._ %'
                   OR e LIKE 'db.s.In.D binds%' OR e LIKE 'db.s.In.c binds%'),
          ARRAY['db.s.In binds_to s."In"', 'db.s.In.D binds_to s."In"."D"', 'db.s.In.c binds_to s."In".c'],
          'a binding covers what came before it and after');
SELECT is(ARRAY(SELECT incql_internal.bound_name(binding, 'other.s.In') FROM incql_internal.live_bindings),
          '{NULL}', 'and nothing outside its prefix');
SET ROLE another_writer;
SELECT refuses(format('SELECT incql.retract(%s, ''no'')', :binding), '42501', 'only its author retracts');
SET ROLE a_writer;
SELECT refuses(format('SELECT incql.retract(%s, '' '')', :binding), '22023', 'with a reason');
SELECT refuses('SELECT incql.retract(999, ''x'')', '42704', 'something that exists');
SELECT incql.retract(:binding, 'wrong host'), incql.retract(:binding, 'again') \gset
SELECT is_empty($$SELECT 1 FROM incql.graph_edges WHERE edge_kind = 'binds_to'$$, 'its edges then go');

SELECT refuses($$SELECT incql.declare_relationship('a', 'verifies', 'b')$$, '22023',
               'verification cannot be declared');
SELECT refuses($$SELECT incql.declare_relationship('a', 'affects', 'b', 'waiver')$$, '22023',
               'nor can a waiver');
SELECT refuses($$SELECT incql.declare_relationship('a.b', 'affects', 'b', 'field')$$, '42602',
               'a field needs its three names');
SELECT refuses($$SELECT incql.declare_binding('n', 'x')$$, '22023', 'a name needs its relation');
SELECT refuses($$SELECT incql.declare_term('t', visibility => 'secret')$$, '22023', 'visibility is checked');
SELECT refuses($$SELECT incql.evidence_graph('{lineage}')$$, '22023', 'and so is include');
SELECT refuses($$SELECT incql.evidence_graph(as_of => now() + '1 day')$$, '22023', 'and as_of');

SELECT incql.declare_term('Pay', '{hr.pay.amount}'), incql.declare_assertion('check', subjects => '{hr.pay}'),
       incql.declare_term('Secret', '{s.t.c}', visibility => 'restricted') \gset
SELECT incql.evidence_graph('{verification}') AS graph \gset
SET ROLE another_writer;
SELECT refuses($$SELECT incql.declare_term('Pay', '{x.y.z}')$$, '42501', 'a term is its author''s');
SET ROLE an_approver;
SELECT incql.restrict_node('hr.pay') AS restriction \gset
CREATE TEMP VIEW everything AS
SELECT t FROM (SELECT e::text FROM incql.graph_edges e UNION ALL SELECT n::text FROM incql.graph_nodes n
               UNION ALL SELECT a::text FROM incql.graph_artifacts a
               UNION ALL SELECT e::text FROM incql.graph_edges_at(:graph) e
               UNION ALL SELECT n::text FROM incql.graph_nodes_at(:graph) n) rows (t);
GRANT SELECT ON everything TO PUBLIC;
SET ROLE a_reader;
SELECT is_empty($$SELECT t FROM everything WHERE t ~ 'hr\.pay|Secret|s\.t'$$,
                'readers see nothing restricted, in the past either');
SELECT throws_ok('TABLE incql_internal.edge_records', '42501', NULL, 'nor the records');
SET ROLE an_auditor;
SELECT is((SELECT count(*) FROM incql.graph_edges WHERE visibility = 'restricted'), 4::bigint,
          'auditors see it, marked');
SET ROLE an_approver;
SELECT incql.retract(:restriction, 'published') \gset
SELECT results_eq(format('SELECT edge_kind FROM incql.graph_edges_at(%s) ORDER BY 1', :graph),
                  '{asserts,derives_from,observes}'::text[], 'a graph has the families that it includes');
SELECT is((SELECT coverage -> 'verification' ->> 'records' FROM incql.evidence_graphs), '1',
          'and its manifest counts them');
RESET ROLE;
SELECT finish();
