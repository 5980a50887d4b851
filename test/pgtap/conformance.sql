-- The requirements in docs/conformance.md that no other file holds.
-- The plan is counted, because a test over a row that has gone missing would not run at all.
SELECT plan(58);
SET client_min_messages = warning;

CREATE TABLE src (id int PRIMARY KEY, day int, v text, note text);
INSERT INTO src SELECT n, n % 2, 'v' || n, 'n' FROM generate_series(1, 40) n;
CREATE TABLE tgt AS TABLE src;

-- The members of a record that are named in the pattern.
CREATE FUNCTION only_members(record jsonb, pattern jsonb) RETURNS jsonb
RETURN (SELECT jsonb_object_agg(key, value) FROM jsonb_each(record) WHERE pattern ? key);
CREATE FUNCTION holds(record anyelement, pattern jsonb, description text) RETURNS text LANGUAGE sql
AS 'SELECT is(only_members(to_jsonb(record), pattern), pattern, description)';

-- RFC 042
SELECT incql.declare_assertion('job', subjects => '{public.src,public.tgt}', inputs => '{public.src}') AS assertion \gset
SELECT incql.start_run('job', 's@1', 't@1', source_profile => 'oracle', target_profile => 'postgres',
                       binding => '{"batch": 7}', stream_position => 12) AS run \gset
SELECT holds(r, jsonb_build_object('id', :run, 'assertion_id', :assertion) || '{
    "source_profile": "oracle", "target_profile": "postgres", "binding": {"batch": 7}, "source_snapshot": "s@1",
    "target_snapshot": "t@1", "stream_position": 12}', 'a run keeps what was requested') FROM incql.runs r;
SELECT verdict(:run, 'job', 'failed', 'attested', 'rows') AS wrong \gset
SELECT incql.observe(:run, 'job', 'complete', 'passed', 'sampled', 'rows', 'spot_check', covered => 3, total => 40,
                     watermark => '2026-06-20Z', event_time => '2026-06-21Z', finality => 'provisional',
                     supersedes => :wrong, evidence => '{log:1}', diagnostics => '[{"code": "slow"}]',
                     source_commitment => 'c:s', target_commitment => 'c:t', sample_reference => 'file:1') AS id \gset
SELECT holds(o, jsonb_build_object('run_id', :run, 'assertion_id', :assertion, 'supersedes', :wrong,
                                   'watermark', timestamptz '2026-06-20Z', 'event_time', timestamptz '2026-06-21Z') || '{
    "scope": "job", "lifecycle": "complete", "outcome": "passed", "assurance": "sampled", "basis": "spot_check",
    "evidence": ["log:1"], "diagnostics": [{"code": "slow"}], "covered": 3, "total": 40, "source_snapshot": "s@1",
    "target_snapshot": "t@1", "source_commitment": "c:s", "target_commitment": "c:t", "stream_position": 12,
    "sample_reference": "file:1", "finality": "provisional"}', 'an observation keeps every field')
FROM incql.observations o WHERE id = :id;
SELECT is(observation_ids, ARRAY[:id::bigint], 'a projection lists the observations that it selected')
FROM incql.project('job');

SELECT is(codes('job'), '{profiles_differ,slow}', 'sides with different profiles are a diagnostic');
SELECT incql.export('bundle', 'job') AS bundle \gset
SELECT results_eq(format('SELECT diagnostics FROM incql.replay_bundle(%L)', :'bundle'),
                  $$SELECT diagnostics FROM incql.project('job')$$, 'which a bundle replays');
SELECT incql.start_run('job', source_profile => 'postgres') \gset
SELECT is(codes('job'), '{}', 'and which ends when they agree');

SELECT new_run('parts') AS run \gset
SELECT incql.observe(:run, 'parts', 'complete', 'undetermined', 'unknown', 'population', expected_children => 5),
       verdict(:run, 'parts/a', 'passed'), verdict(:run, 'parts/b', 'passed', 'sampled'),
       verdict(:run, 'parts/c', 'failed'), incql.waive('parts/c', 'known', 'T-1'),
       incql.observe(:run, 'parts/d', 'complete', 'skipped', 'unknown', diagnostics => '[{"code": "too_large"}]') \gset
SELECT holds(p, '{"assurance": null, "outcome": "mixed", "evidence": "partial", "skipped_leaves": 1,
                  "assurance_summary": "sampled:1/5, unknown:1/5, verified:1/5, waived:1/5, missing:1/5",
                  "diagnostics": [{"code": "too_large", "count": 1}]}',
             'weak, skipped and missing parts all show at the root') FROM incql.project('parts') p WHERE depth = 0;

SELECT is(waived_observations, ARRAY(SELECT id FROM incql.observations WHERE scope = 'parts/c' AND assurance = 'verified'),
          'a waiver names what it waives') FROM incql.waivers;

SELECT incql.record_execution('copy', 'failed', new_run('apart')) AS execution,
       incql.declare_quality_assertion('has_id', 'public.tgt', 'id is not null') AS quality \gset
SELECT incql.observe_quality(:quality, 'passed') AS status, new_run('apart') AS run \gset
SELECT incql.observe(:run, 'apart', 'complete', 'passed', 'attested', quality_observation => :status,
                     execution => :execution) \gset
SELECT is(concat_ws(' ', state('apart'), x.status, q.status), 'complete passed attested:1/1 failed passed',
          'a verdict, a job''s status and a quality status stay apart')
FROM incql.execution_observations x, incql.quality_observations q;

SELECT incql.verify('open', 'src', 'tgt', '{id}', '{day}') \gset
SET ROLE a_reader;
SELECT is((SELECT string_agg(scope || ' ' || total, ', ' ORDER BY scope) FROM incql.project('open') WHERE is_leaf),
          'open/day=0 20, open/day=1 20', 'verified evidence is no more private than any other');
RESET ROLE;
SELECT is(diagnostics -> 0 ->> 'code', 'digest_unsalted', 'what a digest protects is a fact of its profile')
FROM incql.profiles WHERE name = 'exact';

SELECT incql.commit_relation('src', '{id}') AS commitment \gset
SELECT observation_id AS id, statement FROM incql.verify_proof('proof', 'tgt', incql.prove_range(:'commitment')) \gset
SELECT holds(details || jsonb_build_object('assurance', assurance, 'code', diagnostics #> '{0,code}',
                                           'has_result', details ->> 'result_commitment' = target_commitment),
             jsonb_build_object('statement', :'statement', 'source_commitment', source_commitment) || '{
                 "assurance": "proven", "verifier": "incql-merkle-range-1", "commitment_authority": "this database",
                 "commitment_basis": "internally_computed", "code": "proof_verified", "has_result": true}',
             'a proven observation names its public inputs') FROM incql.observations WHERE id = :id;
SELECT incql.verify('planned', 'src', 'tgt', assurance => 'proven') \gset
SELECT is(planned.details, direct.details, 'and so does one that the planner ran')
FROM incql.observations planned, incql.observations direct
WHERE (planned.scope, planned.assurance) = ('planned', 'proven') AND direct.id = :id;
SELECT set_eq($$SELECT name || ' ' || label
                FROM unnest('{apart,open,proof}'::text[]) name,
                     unnest('{unknown,sampled,attested,waived,verified,proven}'::incql.assurance[]) label
                WHERE incql.passes(name, ARRAY[label])$$, '{apart attested,open verified,proof proven}'::text[],
              'no label stands in for another at the gate');
SELECT is((SELECT count(*) FROM regexp_matches(incql.report('proof', 'markdown'), '\| source \| internally', 'g')),
          1::bigint, 'a report lists a commitment once');
SELECT matches(incql.report('parts', 'markdown'), '\| s1 \| source \| user\\_declared ',
               'a report says how each snapshot is known');

SELECT lives_ok(format($$SELECT incql.declare_capability('copier', %L)$$, family), 'the capability family ' || family)
FROM unnest('{snapshot_capture,canonical_digest,cross_relation_reconciliation,incremental_watermark,
              verification_event_stream,waiver_recording,cryptographic_query_proof}'::text[]) family;

SELECT incql.declare_assertion('adapted') \gset
SELECT incql.declare_capability(coverage, 'canonical_digest', coverage)
FROM unnest('{uncovered,partially_covered}'::text[]) coverage \g /dev/null
SELECT refuses(format($$SELECT verdict(%s, 'adapted', 'passed', 'verified', 'digest')$$,
                      incql.start_run('adapted', 's', 't', 'exact', adapter => coverage)),
               'IQ011', 'an adapter cannot verify what it does not cover: ' || coverage)
FROM unnest('{uncovered,partially_covered}'::text[]) coverage;

SELECT incql.declare_assertion('sent', subjects => '{public.tgt}') \gset
SELECT incql.start_run('sent', 's@1', 't@1', watermark => '2026-06-20Z') AS run \gset
SELECT incql.observe(:run, 'sent/part=x', 'complete', 'failed', 'sampled', covered => 371737, total => 400940,
                     diagnostics => '[{"code": "late_file"}]'), incql.finish_run(:run, true) \gset
SELECT is(ARRAY(SELECT fact FROM unnest('{sent/part=x,failed,sampled,371737,400940,late_file}'::text[]) fact
                WHERE document !~ ('\m' || fact || '\M')), '{}',
          'an export keeps scope, labels, coverage and diagnostics: ' || format)
FROM unnest('{openlineage,prov,dqv,otlp,edges_csv,cypher,bundle}'::text[]) format, incql.export(format, 'sent') document;
SELECT ok((incql.export_with_loss(format, 'sent')).mapping_loss @> jsonb_build_array(jsonb_build_object('code', code)),
          'what a format cannot carry is reported: ' || format)
FROM (VALUES ('nodes_csv', 'records_abridged'), ('prov', 'edges_generalized'),
             ('openlineage', 'history_omitted')) AS lossy (format, code);

-- RFCs 042 and 045
SELECT incql.verify('omits', 'src', 'tgt', '{id}', '{day}',
                    '{"ignore_columns": ["note"], "source_filter": "id > 1", "target_filter": "id > 1",
                      "case_insensitive": true, "sample": 0.5, "watermark_column": "id", "watermark": 38}') \gset
SELECT is(codes('omits'), '{columns_ignored,past_watermark,profile_not_exact,rows_filtered,rows_sampled}',
          'each omission is in the result');
SELECT set_eq($$SELECT jsonb_array_elements(coverage -> 'omissions') ->> 'code' FROM incql.plans
                WHERE id = (SELECT max(id) FROM incql.plans)$$,
              '{columns_ignored,some_rows_left_out,profile_not_exact,rows_filtered,rows_sampled}'::text[],
              'each omission is in the plan');
CREATE VIEW shapes AS SELECT point(1, 2) AS p;
CREATE VIEW same_shapes AS TABLE shapes;
SELECT incql.verify('shapes', 'shapes', 'same_shapes') \gset
SELECT ok(codes('shapes') = '{compared_as_text}' AND coverage @> '{"omissions": [{"code": "compared_as_text"}]}',
          'so is a kind of value with no encoding of its own') FROM incql.plans ORDER BY id DESC LIMIT 1;
CREATE VIEW retyped AS SELECT id::text, day, v, note FROM tgt;
SELECT incql.verify('retyped', 'src', 'retyped') \gset
SELECT is(state('retyped') || codes('retyped')::text, 'complete unsupported unknown:1/1{type_mismatch}',
          'sides that the profile cannot compare give a diagnostic, and no verdict');

SELECT incql.verify('narrow', 'src', 'tgt', '{id}', '{day}') \gset
SELECT incql.observe(new_run('narrow'), 'narrow/day=1', 'complete', 'failed', 'verified', 'rows') \gset
SELECT incql.verify('narrow', options => '{"recheck_failed": true}') \gset
SELECT ok(coverage @> '{"omissions": [{"code": "some_rows_left_out"}]}' AND rewrites @> '[{"rewrite": "narrowed scope"}]'
          AND codes('narrow') = '{spans_contexts}', 'a recheck says that it left partitions out, and why it may')
FROM incql.plans ORDER BY id DESC LIMIT 1;

-- RFC 045
SELECT holds(c, '{"scope": "non_null:public.tgt(v)", "subject": "public.tgt", "kind": "non_null", "columns": ["v"],
                  "lifecycle": "complete", "outcome": "passed", "assurance": "attested", "source": "model",
                  "profile": "exact@1", "evidence": ["doc:1"], "diagnostics": []}',
             'a declared constraint has every field, and is attested')
FROM incql.declare_constraint('tgt', 'non_null', '{v}', source => 'model', evidence => '{doc:1}') c;
SELECT holds(c, '{"subject": "public.tgt", "outcome": "passed", "assurance": "attested", "profile": "exact@1"}',
             'one that rests on a quality observation has its own label')
FROM incql.declare_constraint('tgt', 'non_null', '{id}', quality_observation => :status) c;

SELECT min(plan_id) AS plan
FROM incql.plan_verification('keyed', 'verified', 'src', 'tgt', '{id}', '{day}', '{"comparison": "keyed"}') \gset
SELECT ok(to_jsonb(p) @> '{
    "requested_assurance": "verified", "strategy": "keyed_digest", "coverage": {"of": "rows", "fraction": 1},
    "required_evidence": [{"constraint": "unique_key:public.tgt(id)", "required_assurance": "verified"}],
    "available_evidence": [{"constraint": "unique_key:public.src(id)", "assurance": "attested"}],
    "rejected": [{"strategy": "row_count", "code": "too_little_coverage"}], "diagnostics": [],
    "adapter_requirements": [{"side": "source", "capabilities": ["snapshot_capture"]}]}'
    AND a.name = 'keyed' AND estimated_seconds > 0 AND f.options = '{"comparison": "keyed"}', 'a plan has every field')
FROM incql.plans p JOIN incql.assertions a ON a.id = p.assertion_id
JOIN incql.profiles f ON (f.name, f.version) = (p.profile, p.profile_version) WHERE p.id = :plan;
SELECT is(jsonb_path_query_array(rewrites, '$[*] ? (@.sound_because != "").constraints'),
          '[["unique_key:public.src(id)", "unique_key:public.tgt(id)"], []]',
          'each rewrite says why it is sound, and on which constraints') FROM incql.plans WHERE id = :plan;

SELECT incql.verify('approved', 'src', 'tgt', '{id}', NULL, '{"comparison": "keyed", "weak_precondition": "ask"}') \gset
SELECT incql.approve_run(run_id, 'the loader makes the key') FROM incql.pending_approvals \gset
SELECT incql.verify('approved', options => '{"weak_precondition": "ask"}') \gset
SELECT bag_eq($$SELECT concat_ws(' ', needed ->> 'constraint', needed ->> 'met_by')
                FROM incql.observations o JOIN incql.plans p ON 'plan:' || p.id = ANY (o.evidence)
                JOIN incql.plan_decisions d ON 'plan_decision:' || d.id = ANY (o.evidence),
                     jsonb_array_elements(p.required_evidence) needed
                WHERE o.scope = 'approved' AND o.basis = 'keyed_digest' $$,
              '{unique_key:public.src(id) approval,unique_key:public.tgt(id) approval}'::text[],
              'a verdict that rests on an approved key links to the key and the approval');

-- The server would drop this join if it took the key for unique.
SELECT incql.verify('keyed'), incql.check_constraint('tgt', 'unique_key', '{id}') \gset
INSERT INTO tgt SELECT * FROM src WHERE id = 1;
SELECT is(count(*), 41::bigint, 'evidence of a key changes no query of the user''s') FROM src LEFT JOIN tgt USING (id);

-- RFC 047
SELECT holds(n, jsonb_build_object('watermark', timestamptz '2026-06-20Z') || '{
    "node_kind": "verification_assertion", "basis": "declared", "assurance": "sampled",
    "assurance_summary": "sampled:1/1", "status": "complete", "profile": "exact", "source_snapshot": "s@1",
    "target_snapshot": "t@1", "visibility": "public", "attributes": {"rule_version": 2},
    "diagnostics": [{"code": "late_file", "count": 1}]}', 'a node has its evidence, its context and its rule')
FROM incql.graph_nodes n, incql.assertions a
WHERE node_kind = 'verification_assertion' AND a.name = 'sent' AND source_artifact = 'incql.assertions:' || a.id;
SELECT holds(e, jsonb_build_object('watermark', timestamptz '2026-06-20Z') || '{
    "source_name": "assertion:sent@1", "target_name": "public.tgt", "direction": "reverse", "layer": "observed",
    "basis": "projection_rule_2", "assurance_summary": "sampled:1/1", "status": "complete", "scope": "sent",
    "coverage": "1/1", "profile": "exact", "source_snapshot": "s@1", "target_snapshot": "t@1",
    "diagnostics": [{"code": "late_file", "count": 1}]}', 'an edge has its evidence, its context and its rule')
FROM incql.graph_edges e
WHERE edge_kind = 'observes' AND source_name = 'assertion:sent@1' AND evidence[1] LIKE 'incql.assertions:%';
SELECT holds(n, '{"node_kind": "field", "relation": "public.tgt", "field": "v"}', 'a node names its semantic target')
FROM incql.graph_nodes n WHERE name = 'public.tgt.v';

SELECT incql.declare_relationship('public.tgt', 'affects', 'public.summary') \gset
SELECT ok(incql.agent_call('which_outputs_depend_on', '{"assurance": "sampled", "max_depth": 1}') @> '{
    "result": "truncated", "projection_rule": "incql-graph-1/rule-1", "diagnostics": [{"code": "max_depth_reached"}],
    "hops": [{"reached_name": "public.tgt", "basis": "projection_rule_2", "source_artifact": "assertion:sent@1",
              "assurance": "sampled", "coverage": "1/1", "diagnostics": [{"code": "late_file"}]}]}',
          'an agent gets the evidence, the rule, and what was left out');

CREATE SCHEMA report;
CREATE VIEW report.shown AS SELECT id FROM src;
SELECT count(*) FROM incql.capture_lineage('report') \gset
SELECT incql.declare_relationship('public.src', 'derives_from', 'report.shown'),
       incql.verify('shown', 'src', 'report.shown', options => '{"ignore_columns": ["day", "v", "note"]}') \gset
SELECT bag_eq($$SELECT layer || ' ' || assurance FROM incql.graph_edges
                WHERE (source_name, edge_kind, target_name) = ('public.src', 'derives_from', 'report.shown')$$,
              '{declared attested,semantic verified,projected verified}'::text[], 'layers between the same ends stay apart');

\set contract `cat test/fixtures/orders.odcs.yaml`
SELECT status FROM incql.import_artifact(:'contract') \gset
SELECT set_eq($$SELECT source_artifact || ' ' || assurance FROM incql.graph_edges
                WHERE 'contract_clause' IN (source_kind, target_kind)$$, '{contract:orders attested}'::text[],
              'a contract''s edges name it, and are attested');

\set events `cat test/fixtures/events.jsonl`
SELECT count(*) AS observations FROM incql.observations \gset
SELECT status FROM incql.import_artifact(:'events') \gset
SELECT is(concat_ws(' ', string_agg(DISTINCT layer || ' ' || assurance, ','), count(target_verification),
                    (SELECT count(*) - :observations FROM incql.observations
                     WHERE (basis, assurance) IS DISTINCT FROM ('openlineage', 'attested'))),
          'observed attested 0 0', 'a job''s completed event is observed, and verifies nothing')
FROM incql.which_runtime_jobs_wrote('revenue') WHERE edge_kind = 'writes';

SELECT incql.evidence_graph('{semantic_lineage}', '[2026-01-01Z,)', snapshot => 's@1', watermark => '2026-06-20Z') AS graph \gset
SELECT holds(g, jsonb_build_object(
           'during', '[2026-01-01Z,)'::tstzrange, 'watermark', timestamptz '2026-06-20Z',
           'artifact_ids', ARRAY(SELECT id FROM incql.graph_artifacts
                                 WHERE family IN ('semantic_lineage', 'declarations') ORDER BY id)) || '{
           "profile": "incql-graph-1", "schema_version": 2, "snapshot": "s@1", "status": "complete", "diagnostics": [],
           "coverage": {"declarations": {"artifacts": 2, "partly_mapped": 0, "records": 0},
                        "semantic_lineage": {"artifacts": 1, "partly_mapped": 0, "records": 0}}}',
             'a manifest has every field') FROM incql.evidence_graphs g WHERE id = :graph;
SELECT ok(recorded_at <= clock_timestamp()
          AND EXISTS (SELECT FROM incql.graph_nodes_at(id) WHERE name = 'report.shown.id')
          AND ARRAY(SELECT DISTINCT layer FROM incql.graph_edges_at(id) ORDER BY 1) = '{declared,semantic}',
          'and a time, and the nodes and edges that it selected') FROM incql.evidence_graphs WHERE id = :graph;

CREATE FUNCTION graph_in_bundle(assertion text) RETURNS text
RETURN (SELECT concat_ws(' ', manifest ->> 'status', jsonb_array_length(manifest -> 'artifacts'))
        FROM jsonb_path_query(incql.export('bundle', assertion)::jsonb, '$.sections.graph_manifest.rows[*]') manifest);
CREATE FUNCTION opaque() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1';
CREATE VIEW report.unclear AS SELECT opaque();
SELECT incql.declare_assertion('unclear', subjects => '{report.unclear}') \gset
SELECT is(graph_in_bundle('unclear'), 'complete 0', 'a bundle says that its graph has no artifact');
SELECT count(*) FROM incql.capture_lineage('report') \gset
SELECT is(graph_in_bundle('unclear'), 'incomplete 1', 'or that it is incomplete');

SELECT incql.declare_term('T', '{s.t.c}') \gset
SELECT is(concat_ws(' ', profile, edge_id, source_id, target_id),
          'incql-graph-1 5201794453299223620 4664733975639909768 4354793271641029109', 'ids hold for as long as the profile does')
FROM (SELECT edge_id, source_id, target_id FROM incql.graph_edges WHERE target_name = 'T') edge, incql.evidence_graphs;

SELECT * FROM finish();
