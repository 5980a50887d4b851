-- A check of some rows or partitions claims nothing for the rest.
SELECT no_plan();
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
SELECT is((incql.verify(name, options => '{"watermark_column": "id", "watermark": 22}')).outcome::text, 'passed',
          'a waived failure may be left out') FROM unnest('{w1,w2}'::text[]) name;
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

SELECT * FROM finish();
