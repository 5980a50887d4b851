-- Plans, and the runs that follow them.
SELECT plan(83);
SET client_min_messages = warning;

CREATE TABLE src (id int PRIMARY KEY, day int, note text);
INSERT INTO src SELECT n, n % 3, 'n' || n FROM generate_series(1, 300) n;
CREATE TABLE tgt AS TABLE src;
ANALYZE src, tgt;

CREATE FUNCTION steps(name text, options jsonb DEFAULT NULL, wanted incql.assurance DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(action, ' ' ORDER BY step) FROM incql.plan_verification(name, wanted, options => options));

CREATE FUNCTION why_not(name text, strategy text, options jsonb DEFAULT NULL, wanted incql.assurance DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN (SELECT (r ->> 'code') || ': ' || (r ->> 'reason')
        FROM incql.plan_verification(name, wanted, options => options), jsonb_array_elements(rejected) r
        WHERE r ->> 'strategy' = why_not.strategy);

-- Runs the assertion, and tells its state and the bases of its verdicts.
CREATE FUNCTION ran(name text, options jsonb DEFAULT NULL, wanted incql.assurance DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    root CONSTANT incql.projection := incql.verify(name, options => options, assurance => wanted);
BEGIN
    RETURN concat_ws(' ', root.outcome, root.assurance_summary, (
        SELECT string_agg(DISTINCT basis, '+') FROM incql.observations
        WHERE check_name <> 'population' AND run_id = (SELECT max(run_id) FROM incql.plans)));
END
$$;

-- RFC 045's example.
SELECT results_eq(
    $$SELECT planned_step, subject, required_for, required_assurance::text, assurance::text, source
      FROM incql.plan_verification('k', 'verified', 'src', 'tgt', '{id}', '{day}', '{"comparison": "keyed"}')$$,
    $$VALUES ('verify_unique(id)', 'public.src', 'keyed_digest(id)', 'verified', 'attested', 'catalog'),
             ('verify_unique(id)', 'public.tgt', 'keyed_digest(id)', 'verified', 'unknown', NULL),
             ('keyed_digest(id)', NULL, NULL, NULL, NULL, NULL)$$,
    'an attested key is verified before it is used, and so is one with no evidence');
SELECT is(cardinality(constraint_ids), 2, 'the plan names the constraints') FROM incql.plans;
SELECT is(steps('k'), 'verify_unique verify_unique keyed_digest', 'the name alone plans the same');
SELECT is(ran('k'), 'passed verified:3/3 keyed_digest', 'and it runs');
SELECT results_eq(
    $$SELECT c.scope::text, c.assurance::text, c.source_snapshot = o.source_snapshot
      FROM incql.observations o JOIN incql.observations c ON 'observation:' || c.id = ANY (o.evidence)
      WHERE o.scope = 'k/day=0' AND 'plan:' || (SELECT max(id) FROM incql.plans) = ANY (o.evidence) ORDER BY 1$$,
    $$VALUES ('unique_key:public.src(id)' COLLATE "C", 'verified', true), ('unique_key:public.tgt(id)', 'verified', true)$$,
    'a verdict links to its plan, and to checks under its own snapshot');
SELECT is(detail, 'Uniqueness is verified only under an earlier snapshot.', 'which the next plan does not trust')
FROM incql.plan_verification('k') WHERE subject = 'public.tgt' AND action = 'verify_unique';
SELECT is(assurance::text, 'unknown', 'nor is a key unique under case folding because it is so bytewise')
FROM incql.plan_verification('folded', NULL, 'src', 'tgt', '{id}', NULL,
                             '{"comparison": "keyed", "case_insensitive": true}') WHERE step = 1;

-- The default.
SELECT incql.plan_verification('o', NULL, 'src', 'tgt', '{id}', '{day}');
SELECT is(steps('o'), 'partition_digest', 'the default needs no precondition');
SELECT matches(why_not('o', 'keyed_digest'), '^precondition_too_weak: .*only attested \(catalog\) in the source',
               'and says why it is not keyed');
SELECT is(why_not('o', 'row_count'), 'too_little_coverage: Equal counts do not show equal rows.', 'or counted');

-- Each strategy, over equal rows and then over others.
CREATE TABLE strategies (strategy text, when_equal text, when_not text);
INSERT INTO strategies VALUES
    ('partition_digest', 'passed verified:3/3 partition_digest', 'passed failed failed'),
    ('keyed_digest', 'passed verified:3/3 keyed_digest', 'passed failed failed'),
    ('full_materialization', 'passed verified:3/3 full_materialization', 'passed failed failed'),
    ('staged', 'passed verified:3/3 partition_digest', 'passed failed failed'),
    ('sample', 'passed sampled:3/3 sample_digest', 'passed failed passed'),
    ('row_count', 'undetermined verified:3/3 row_count', 'undetermined failed undetermined'),
    ('aggregate', 'undetermined verified:3/3 aggregate_digest', 'undetermined failed undetermined');
SELECT incql.plan_verification(strategy, NULL, 'src', 'tgt', '{id}', '{day}') FROM strategies;
SELECT is(ran(strategy, jsonb_build_object('strategy', strategy)), when_equal, strategy) FROM strategies;
SELECT ok(NOT incql.passes(name) AND 'rows_not_compared' = ANY (codes(name))
          AND (SELECT evidence = 'partial' FROM incql.project(name) WHERE depth = 1 LIMIT 1),
          name || ' leaves the assertion partial, and says so') FROM unnest('{row_count,aggregate}'::text[]) name;
SELECT is(coverage #>> '{omissions,0,code}', 'rows_not_compared', 'as its plan did')
FROM incql.plans WHERE strategy = 'row_count';

DELETE FROM tgt WHERE id = 1;
UPDATE tgt SET note = 'other' WHERE id = 2;
SELECT ran(strategy, jsonb_build_object('strategy', strategy)) FROM strategies;
SELECT is((SELECT string_agg(outcome::text, ' ' ORDER BY scope) FROM incql.project(strategy) WHERE depth = 1),
          when_not, strategy || ' of other rows') FROM strategies;
SELECT is(count(DISTINCT (details, fingerprint)), 1::bigint, 'strategies that compare rows find the same')
FROM incql.observations WHERE scope LIKE '%/day=2' AND outcome = 'failed';
SELECT is(ran('staged', '{"strategy": "staged"}'), 'mixed verified:3/3 partition_digest+row_count',
          'a stage settles the partitions whose counts differ');
INSERT INTO tgt SELECT * FROM src WHERE id = 1;
UPDATE tgt SET note = 'n2' WHERE id = 2;
SELECT is(ran(strategy), 'passed verified:3/3 partition_digest', 'a clean run leaves nothing of ' || strategy)
FROM strategies;

-- Aggregates are of the root alone, where digests have buckets.
CREATE VIEW million AS SELECT generate_series(1, 1000000) AS id;
CREATE VIEW other_million AS SELECT generate_series(2, 1000001) AS id;
SELECT incql.verify('m', 'million', 'other_million', options => '{"strategy": "aggregate"}');
CREATE OR REPLACE VIEW other_million AS SELECT generate_series(1, 1000000) AS id;
SELECT is(ran('m'), 'passed verified:64/64 partition_digest', 'a clean run by buckets clears their failure');

-- A precondition that fails.
CREATE TABLE twice AS SELECT * FROM src UNION ALL SELECT * FROM src WHERE id = 5;
CREATE TABLE twice_too AS TABLE twice;
SELECT incql.plan_verification('d', NULL, 'twice', 'twice_too', '{id}', NULL, '{"comparison": "keyed"}');
SELECT is(ran('d'), 'passed verified:1/1 partition_digest', 'the run falls back');
SELECT is(codes('d'), '{precondition_failed}', 'and says so');
SELECT is(state('unique_key:public.twice(id)'), 'complete failed verified:1/1', 'the failure is the constraint''s');
SELECT is(steps('k', '{"weak_precondition": "avoid"}'), 'partition_digest', 'a weak precondition can be avoided');
SELECT is(ran('k', '{"weak_precondition": "refuse"}'), 'unsupported unknown:1/1 engine', 'or refused');
SELECT is(codes('k'), '{assurance_unavailable,precondition_too_weak}', 'which is no failure');

-- Coverage and budgets.
SELECT is(steps('o', '{"coverage": "counts"}'), 'row_count', 'the cheapest that covers enough');
SELECT is(steps('o', '{"coverage": "counts", "max_seconds": 60}'), 'partition_digest', 'or the fullest in a budget');
SELECT is(steps('o', '{"max_seconds": 0}'), 'report_unavailable', 'a budget never lowers the assurance');
SELECT matches(why_not('o', 'partition_digest', '{"max_seconds": 0}'), '^over_budget', 'it is the reason');
SELECT is(steps('o', '{"strategy": "sample"}', 'verified'), 'report_unavailable', 'nor does a strategy');
SELECT is(steps('o', NULL, 'sampled'), 'sample', 'sampled');
SELECT ran('o', '{"max_seconds": 60}', 'sampled');
SELECT is(binding #> '{options,sample}', '0.5', 'a budget picks the fraction')
FROM incql.runs ORDER BY id DESC LIMIT 1;
SELECT matches(why_not('o', 'aggregate', '{"strategy": "aggregate", "numeric_scale": 0}'), '^not_applicable',
               'rounded rows have other sums');
SELECT matches(why_not('o', 'row_count', '{"strategy": "row_count", "comparison": "set"}'), '^not_applicable',
               'sets have other counts');
SELECT incql.plan_verification('o', NULL, 'src', 'tgt', '{id}', '{day}');

-- Proofs.
SELECT incql.plan_verification('p', NULL, 'src', 'tgt');
SELECT is(ran('p', NULL, 'proven'), 'unsupported unknown:1/1 engine', 'proven is unavailable without a proof');
SELECT is(codes('p'), '{assurance_unavailable,commitment_missing}', 'and says why');
SELECT incql.verify_proof('first', 'tgt', incql.prove_range(incql.commit_relation('src', '{id}'))) \gset
SELECT is(ran('p', NULL, 'proven'), 'passed proven:1/1 cryptographic_proof', 'with one it runs');
SELECT ok(incql.passes('p') AND 'source_not_read' = ANY (codes('p')), 'and says what it did not read');
UPDATE src SET note = 'newer' WHERE id = 9;
SELECT ran('p');
SELECT matches(why_not('p', 'proof_verification', NULL, 'proven'), '^commitment_outdated',
               'an old proof cannot displace a newer failure');
SELECT is(concat_ws(' ', outcome, assurance), 'unsupported unknown', 'nor outweigh it under another name')
FROM incql.verify('p_anew', 'src', 'tgt', '{id}', assurance => 'proven');
UPDATE src SET note = 'n9' WHERE id = 9;

-- Approval.
GRANT SELECT ON src, tgt, twice TO a_writer;
SET ROLE a_writer;
SELECT is((incql.verify('a', 'src', 'tgt', '{id}', NULL, '{"comparison": "keyed", "weak_precondition": "ask"}')).lifecycle,
          'blocked', 'a run waits for approval');
SELECT is((incql.verify('a', options => '{"weak_precondition": "ask"}')).lifecycle, 'blocked', 'however often it is asked for');
SELECT run_id AS run FROM incql.pending_approvals \gset
SELECT is(phase, 'blocked', 'and is shown so') FROM incql.run_progress WHERE run_id = :run;
SELECT throws_ok(format($$SELECT incql.approve_run(%s, 'mine')$$, :run), '42501');
SET ROLE an_approver;
SELECT refuses(format($$SELECT incql.approve_run(%s, ' ')$$, :run), '22023', 'a decision needs a reason');
SELECT incql.approve_run(:run, 'the loader makes the key');
SELECT refuses(format($$SELECT incql.reject_run(%s, 'no')$$, :run), 'IQ050', 'and is made once');
SET ROLE a_writer;
SELECT is(ran('a', '{"weak_precondition": "ask"}'), 'passed verified:1/1 keyed_digest', 'then the run goes on');
SELECT is(codes('a'), '{plan_approved}', 'and says on whose word');
SELECT is(status, 'complete', 'it is the same run') FROM incql.run_endings WHERE run_id = :run;
SELECT is((incql.verify('a', options => '{"weak_precondition": "ask"}')).lifecycle, 'blocked', 'an approval serves once');
SET ROLE an_approver;
SELECT incql.reject_run(run_id, 'check it') FROM incql.pending_approvals;
SELECT ok(NOT incql.passes('a') AND 'cancelled' = ANY (codes('a')), 'a rejected run is cancelled');
RESET ROLE;
SELECT ran('d', '{"weak_precondition": "ask"}');
SELECT incql.approve_run(run_id, 'wrongly') FROM incql.pending_approvals;
SELECT is(ran('d', '{"weak_precondition": "ask"}'), 'passed verified:1/1 partition_digest',
          'a key that was approved and repeats still falls back');

-- Explaining.
SELECT count(*) AS plans FROM incql.plans \gset
SELECT is((SELECT j::jsonb ->> 'strategy' FROM incql.explain_verification('o', key => '{note}', format => 'json') j),
          'partition_digest', 'JSON');
SELECT is(count(*), :plans::bigint, 'explaining stores nothing') FROM incql.plans;
SELECT refuses($$SELECT incql.explain_verification('o', format => 'xml')$$, '22023', 'an unknown format');
SELECT refuses($$SELECT incql.verify('o', assurance => 'attested')$$, '22023', 'an assurance that no check gives');
SELECT refuses($$SELECT incql.verify('o', options => '{"strategy": "keyd_digest"}')$$, '22023', 'an unknown strategy');
SET ROLE a_reader;
SELECT isnt_empty('SELECT incql.explain_plan(1)', 'a reader can read a stored plan');
SELECT isnt_empty('SELECT incql.plan_steps(1)', 'and its steps');
RESET ROLE;

-- A waiver of one missing row must not cover whatever else leaves the counts and the sums as they were.
CREATE TABLE ten AS SELECT n AS id, 'right' AS note FROM generate_series(1, 10) n;
CREATE TABLE nine AS SELECT * FROM ten WHERE id < 10;
CREATE VIEW shortcuts AS
SELECT strategy, jsonb_build_object('strategy', strategy) AS options
FROM unnest('{row_count,aggregate,staged}'::text[]) AS strategy;
SELECT incql.verify(strategy, source => 'ten', target => 'nine', options => options) FROM shortcuts;
SELECT incql.waive(strategy, 'one row is late', 'TICKET-1') FROM shortcuts;
SELECT is(p.assurance::text, 'waived', strategy || ': its failure can be waived')
FROM shortcuts, incql.project(strategy) p;
UPDATE nine SET note = 'wrong';
SELECT incql.verify(strategy, options => options) FROM shortcuts;
SELECT is(p.assurance::text, 'verified', strategy || ': but the waiver does not outlive the next')
FROM shortcuts, incql.project(strategy) p;

SELECT * FROM finish();
