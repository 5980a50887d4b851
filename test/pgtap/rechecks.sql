-- A check of some rows or partitions claims nothing for the rest.
SELECT plan(37);
SET client_min_messages = error;

CREATE TABLE src AS
SELECT n AS id, n / 10 AS part, n % 2 AS half, date '2026-01-01' + n AS day, 30 - n AS back, n AS v
FROM generate_series(0, 29) n;
CREATE TABLE tgt AS TABLE src;
UPDATE tgt SET v = -1 WHERE id = 25;

-- Watermarks
CREATE FUNCTION gate_after(name text, levels text[], first jsonb, second jsonb) RETURNS text
LANGUAGE sql AS $$
    SELECT incql.verify(name, 'src', 'tgt', '{id}', levels, first);
    SELECT incql.verify(name, options => second);
    SELECT incql.passes(name) || ' ' || (SELECT status FROM incql.run_history ORDER BY id DESC LIMIT 1);
$$;
SELECT is(gate_after('w' || row_number() OVER (), levels::text[], first::jsonb, second::jsonb), 'false errored',
          'a watermark does not hide a failure: ' || what)
FROM (VALUES
    ('{}', '{}', '{"watermark_column": "id", "watermark": 22}', 'at the root'),
    ('{part}', '{}', '{"watermark_column": "id", "watermark": 22}', 'in a part of its partition'),
    ('{part}', '{}', '{"watermark_column": "day", "watermark": "2026-01-15"}', 'with all of its partition'),
    ('{}', '{"buckets": 4}', '{"watermark_column": "id", "watermark": 22}', 'in a bucket'),
    ('{part}', '{}', '{"watermark_column": "id", "watermark": 22, "recheck_failed": true}', 'in a recheck'),
    ('{part}', '{"watermark_column": "back", "watermark": 20}', '{"watermark_column": "id", "watermark": 22}',
     'that was found under another column'),
    ('{part}', '{"watermark_column": "id", "watermark": 28}', '{"watermark_column": "day", "watermark": "2026-01-15"}',
     'or under another kind of watermark')) cases (levels, first, second, what);

SELECT is(gate_after('earlier', '{part}', '{"watermark_column": "id", "watermark": 28}',
                     '{"watermark_column": "id", "watermark": 22}'),
          'false complete', 'an earlier watermark leaves a failure standing');
SELECT is((incql.verify('w1', options => '{"watermark_column": "id", "watermark": 22}')).outcome::text, 'mixed',
          'a second attempt clears no more than the first');
SELECT incql.waive('w1', 'replication lag', 'T-1'), incql.waive('w2/part=2', 'replication lag', 'T-1') \gset
SELECT is((incql.verify(name, options => '{"watermark_column": "id", "watermark": 22}')).waived_leaves, 1::bigint,
          'a waived failure may be left out, and stays waived') FROM unnest('{w1,w2}'::text[]) name;
UPDATE tgt SET v = CASE id WHEN 5 THEN -1 ELSE id END;
SELECT incql.verify('repaired', 'src', 'tgt', '{id}', '{part}') \gset
UPDATE tgt SET v = id;
SELECT is((incql.verify('repaired', options => '{"watermark_column": "id", "watermark": 22}')).outcome::text, 'passed',
          'a watermark clears a failure whose partition it compares in full');

-- Other partitions
UPDATE tgt SET v = -1 WHERE id = 5;
SELECT incql.verify('moved', 'src', 'tgt', '{id}', '{part}') \gset
SELECT is(concat_ws(' ', leaves, failed_leaves, total), '2 1 30', 'a recheck by another column checks the whole')
FROM incql.verify('moved', partition_by => '{half}', options => '{"recheck_failed": true}');
SELECT is(concat_ws(' ', leaves, failed_leaves, total), '3 1 30', 'and so does going back')
FROM incql.verify('moved', partition_by => '{part}', options => '{"recheck_failed": true}');

UPDATE tgt SET v = NULL WHERE id = 5;
SELECT incql.check_constraint('tgt', 'non_null', '{v}', sample => 0.5) \gset
SELECT refuses($$SELECT incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{half}', partitions => '{half=0}')$$,
               '55000', 'one partition of a constraint does not stand in for an unpartitioned check');
SELECT incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{part}') \gset
SELECT refuses($$SELECT incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{half}', partitions => '{half=0}')$$,
               '55000', 'nor is it added to partitions by another column');
SELECT is(concat_ws(' ', assurance_summary, violations, total), 'verified:2/2 1 30', 'a full check replaces those')
FROM incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{half}');
UPDATE tgt SET v = id;
SELECT is(concat_ws(' ', outcome, total), 'passed 30', 'after which one partition can be checked again')
FROM incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{half}', partitions => '{half=1}');
ALTER TABLE tgt ALTER half TYPE boolean USING half = 1;
SELECT refuses($$SELECT incql.check_constraint('tgt', 'non_null', '{v}', partition_by => '{half}', partitions => '{half=true}')$$,
               '55000', 'until the partitions are spelled otherwise');

-- What lies beneath a relation
CREATE TABLE flat AS SELECT n AS id, n % 3 AS part FROM generate_series(1, 9) n;
CREATE TABLE split (LIKE flat) PARTITION BY LIST (part);
CREATE TABLE split_0 PARTITION OF split FOR VALUES IN (0);
CREATE TABLE split_rest PARTITION OF split FOR VALUES IN (1, 2);
CREATE VIEW seen AS TABLE split;
CREATE FUNCTION leaves_rechecked(change text, options jsonb DEFAULT '{}') RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM split;
    INSERT INTO split SELECT * FROM flat WHERE id <> 1;
    PERFORM incql.verify('beneath', 'flat', 'seen', '{id}', '{part}', options - 'incremental');
    EXECUTE change;
    PERFORM incql.verify('beneath', options => coalesce(nullif(options, '{}'), '{"recheck_failed": true}'));
    RETURN (SELECT count(*) FROM incql.observations
            WHERE check_name = 'rows' AND run_id = (SELECT max(id) FROM incql.runs));
END
$$;
SELECT is(leaves_rechecked('INSERT INTO split VALUES (1, 1)'), 1::bigint, 'a recheck reads what failed');
SELECT format($$SELECT is(leaves_rechecked(%L), 3::bigint, 'but everything after ' || %1$L)$$, change)
FROM unnest(ARRAY[
    'TRUNCATE split', 'TRUNCATE split_0', 'CREATE TABLE split_3 PARTITION OF split FOR VALUES IN (3)',
    'DROP TABLE split_3', 'CREATE OR REPLACE VIEW seen AS SELECT * FROM split WHERE id > 0']) change \gexec
\set incremental '{"watermark_column": "id", "watermark": 9, "incremental": true}'
SELECT is(leaves_rechecked('CREATE TABLE split_4 PARTITION OF split FOR VALUES IN (4)', :'incremental'), 0::bigint,
          'an added partition leaves a run incremental');
SELECT is(leaves_rechecked('TRUNCATE split_0', :'incremental'), 3::bigint, 'and an emptied one does not');

CREATE FUNCTION after_reload(emptying text, watermark integer) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE old AS SELECT 5 AS id, 1 AS part;
    CREATE TABLE new AS TABLE old;
    PERFORM incql.verify('reloaded', 'old', 'new', '{id}', '{part}', '{"watermark_column": "id", "watermark": 5}');
    EXECUTE emptying;
    INSERT INTO old VALUES (1, 1);
    INSERT INTO new VALUES (1, 1);
    PERFORM incql.verify('reloaded');
    INSERT INTO old VALUES (2, 1);
    PERFORM incql.verify('reloaded', options => jsonb_build_object(
        'watermark_column', 'id', 'watermark', watermark, 'incremental', true));
    DROP TABLE old, new;
    RETURN outcome FROM incql.project('reloaded') WHERE depth = 0;
END
$$;
SELECT is(after_reload('DROP TABLE old, new; CREATE TABLE old (id int, part int); CREATE TABLE new (LIKE old)', 6),
          'failed', 'an incremental run does not go on from the watermark of tables that were replaced');
SELECT is(after_reload('DELETE FROM old; DELETE FROM new', 2), 'failed', 'nor from one that is later than its own');

-- Checks that could not fail
SELECT is(concat_ws(' ', outcome, incql.passes('none', '{sampled}')), 'errored f', 'a sample of no row is no pass')
FROM incql.verify('none', 'flat', 'flat', '{id}', options => '{"sample": 0.000001}');
SELECT refuses($$SELECT incql.diff('flat', 'split', '{id}', '{"sample": 0.000001}')$$, '22023', 'nor an empty diff');
SELECT ok(diagnostics @> '[{"code": "same_relation"}]', 'a comparison with itself says so')
FROM incql.verify('itself', 'flat', 'flat');
SELECT ok(NOT diagnostics @> '[{"code": "same_relation"}]', 'unless the sides are different rows')
FROM incql.verify('halves', 'flat', 'flat', options => '{"source_filter": "id < 5"}');

-- A waiver of what cannot be compared
CREATE TABLE wider AS SELECT *, 1 AS extra FROM flat;
SELECT incql.verify('wide', 'flat', 'wider') \gset
SELECT incql.waive('wide', 'ours alone', 'T-2') \gset
SELECT is((incql.verify('wide')).assurance::text, 'waived', 'outlives a run that meets the same obstacle');
ALTER TABLE wider DROP part;
SELECT is((incql.verify('wide')).assurance::text, 'unknown', 'but not one that meets another');

CREATE TABLE parents AS SELECT generate_series(0, 1) AS id;
CREATE TABLE children AS TABLE parents;
SELECT is((incql.check_constraint('children', 'foreign_key_relationship', '{id}', '{"references": "parents"}',
                                  partition_by => '{id}')).outcome, 'passed', 'a foreign key holds in each partition');
TRUNCATE parents;
INSERT INTO parents VALUES (0);
SELECT refuses($$SELECT incql.check_constraint('children', 'foreign_key_relationship', '{id}', '{"references": "parents"}',
                                               partition_by => '{id}', partitions => '{id=0}')$$,
               '55000', 'one partition adds nothing to passes against a table that has been emptied');

SELECT * FROM finish();
