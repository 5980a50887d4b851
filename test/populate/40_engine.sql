CREATE TABLE engine_source AS SELECT n AS id, n % 3 AS part, 'v' || n AS v FROM generate_series(1, 9) n;
CREATE TABLE engine_target AS SELECT * FROM engine_source WHERE id <> 4;
SELECT incql.declare_profile('lenient', '{"trim_trailing_spaces": true, "source_filter": "id > 0"}');
SELECT incql.verify('compared', 'engine_source', 'engine_target', '{id}', '{part}',
                    '{"keep_rows": 5}', profile => 'lenient');
