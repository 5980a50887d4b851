SELECT plan(4);

SELECT incql_internal.attest_constraint('unique_key', 's3://lake/orders', '{b,a}', NULL, 'contract', '{v1}')
    AS first \gset
SELECT is(state(name), 'complete passed attested:1/1', 'an outside claim is attested')
FROM incql.constraints;
SELECT is(incql_internal.attest_constraint('unique_key', 's3://lake/orders', '{a,b}',
                                           '{"nulls_distinct": false}', 'contract', '{v1}'),
          :first::bigint, 'the same claim again adds nothing');
SELECT refuses($$SELECT incql_internal.attest_constraint('sorted_by', 't', '{a}', NULL, 'contract', NULL)$$,
               '22023', 'sorted_by needs a declared order');
SELECT refuses($$SELECT incql_internal.attest_constraint('non_null', 't', '{a}', NULL, 'catalog', NULL)$$,
               '42939', 'nobody else speaks for the catalog');

SELECT * FROM finish();
