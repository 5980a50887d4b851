-- Listing the rows that break a constraint or a clause, and letting a contract's warnings fail.
SELECT plan(33);

CREATE TABLE parent AS SELECT 1 AS id;
CREATE TABLE t (id int PRIMARY KEY, n numeric, s text, part int, doc jsonb);
INSERT INTO t VALUES (1, 1, '3', 1, '{"tags": ["a", "bb"]}'), (2, 'NaN', '10', 1, '{"tags": ["cc", "dd"]}'),
                     (3, NULL, '10', 2, NULL), (4, -1, 'x', 2, '{}');

CREATE FUNCTION listed(scope text) RETURNS int[] LANGUAGE sql
RETURN ARRAY(SELECT (row_key -> 'id')::int FROM incql.violations(scope) ORDER BY 1);
CREATE FUNCTION violators(kind text, columns text[], params jsonb DEFAULT NULL) RETURNS int[] LANGUAGE sql
RETURN listed((incql.check_constraint('t', kind, columns, params)).scope);

SELECT is(violators('non_null', '{n}'), '{3}', 'a NULL');
SELECT is(violators('range_bound', '{n}', '{"min": 0}'), '{2,4}', 'NaN satisfies no bound');
SELECT is(violators('range_bound', '{s}', '{"min": 1, "max": 7}'), '{2,3,4}', 'a number bounds text as a number');
SELECT is(violators('range_bound', '{s}', '{"max": "a"}'), '{4}', 'and other text alphabetically');
SELECT is(violators('range_bound', '{id}', '{"max": "3e0"}'), '{4}', 'an integer may have an exponent');
SELECT is(violators('accepted_values', '{id}', '{"values": [1.0, 2, 3]}'), '{4}', 'or a fraction of zero');
SELECT is(violators('unique_key', '{s}'), '{2,3}', 'every row of a repeated key');
SELECT is(violators('primary_key_shape', '{n}'), '{3}', 'a key with a NULL');
SELECT is(violators('foreign_key_relationship', '{part}', '{"references": "parent", "referenced_columns": ["id"]}'),
          '{3,4}', 'rows with no parent');
SELECT is(violators('one_to_many_mapping', '{part}', '{"to": ["s"]}'), '{2,3}', 'an ambiguous mapping');
SELECT is(violators('monotonic_by', '{n}', '{"order_by": ["id"]}'), '{4}', 'a fall');
SELECT is(violators('row_count_bound', NULL, '{"min": 9}'), '{}', 'no row is at fault for a count');
SELECT refuses($$SELECT incql.check_constraint('t', 'range_bound', '{n}', '{"max": "NaN"}')$$, '22023',
               'NaN is no bound');
SELECT is(listed((incql.check_constraint('t', 'range_bound', '{n}', '{"min": 0}', partition_by => '{part}')).scope
                 || '/part=2'), '{4}', 'one partition');

SELECT status FROM incql.import_artifact($$
apiVersion: v3.1.0
kind: DataContract
id: c
schema:
  - name: t
    quality: [{id: top, type: sql, query: 'SELECT max(id) * 12345 FROM {object}', mustBe: 0, severity: INFO}]
    properties:
      - {name: n, quality: [{metric: nullValues, mustBe: 0, severity: warn}]}
      - {name: s, quality: [{metric: duplicateValues, mustBe: 0, severity: warning}]}
      - name: doc
        properties:
          - {name: tags, items: {quality: [{metric: invalidValues, arguments: {pattern: '^.$'}, mustBe: 0, severity: info}]}}
      - {name: part, quality: [{id: prose, type: text, severity: warning}]}
$$) \gset
SELECT incql.declare_binding('contract:c', 't', 'public.t') \gset
\set clause contract:c/dataset=t/clause=

SELECT count(*) AS records FROM incql.observations \gset
SELECT is(listed(:'clause' || 'n.nullValues'), '{3}', 'a clause, before any check');
SELECT is(listed(:'clause' || 's.duplicateValues'), '{2,3}', 'its duplicates');
SELECT results_eq(format('SELECT row_key, row_values FROM incql.violations(%L)', :'clause' || 'doc.tags.invalidValues'),
                  $$VALUES ('{"id": 1}'::jsonb, '{"doc.tags": "bb"}'::jsonb), ('{"id": 2}', '{"doc.tags": "cc"}'),
                           ('{"id": 2}', '{"doc.tags": "dd"}')$$, 'each item, with its row');
SELECT is((SELECT array_agg(truncated) FROM incql.violations(:'clause' || 'doc.tags.invalidValues', 2)), '{t,t}',
          'max_rows cuts the list, and says so');
SELECT is((SELECT array_agg(truncated) FROM incql.violations(:'clause' || 'doc.tags.invalidValues', 3)), '{f,f,f}',
          'only where it does');
SELECT is((SELECT count(*) FROM incql.observations), :records::bigint, 'nothing was stored');
SELECT refuses(format('SELECT incql.violations(%L)', :'clause' || 'part.prose'), '0A000', 'an unsupported clause');
SELECT refuses($$SELECT incql.violations('contract:c')$$, '42704', 'a whole contract');
SELECT refuses($$SELECT incql.violations('non_null:public.t(n)', 0)$$, '22023', 'no rows at all');
SET ROLE incql_reader;
SELECT throws_ok($$SELECT incql.violations('non_null:public.t(n)')$$, '42501', 'permission denied for table t',
                 'it reads with the caller''s rights');
RESET ROLE;

SELECT outcome FROM incql.verify_contract('c', true) \gset
SELECT is((SELECT count(*) FROM incql.observations o WHERE o::text ~ '\m49380\M'), 0::bigint,
          'what may be a row''s value is not shown to readers');
SELECT is((SELECT r.content FROM incql.observations o JOIN incql.restricted_details r ON r.id = o.restricted_id
           WHERE o.scope = :'clause' || 'top'), '{"measured": "49380"}', 'but to auditors');

SELECT ok(NOT incql.passes('contract:c', ignore_severities => '{warning,info}'), 'an unchecked warning has not failed');
SELECT incql.waive(:'clause' || 'part.prose', 'read by a person', 'T-1') \gset
SELECT outcome FROM incql.verify_contract('c', true) \gset
SELECT ok(incql.passes('contract:c', '{verified,waived}', ignore_severities => '{warning,info}'),
          'warnings may fail, and a waiver of what is unsupported outlives a run');
SELECT ok(NOT incql.passes('contract:c', '{verified,waived}', ignore_severities => '{warning}'), 'only those named');
SELECT ok(NOT incql.passes('contract:c', '{verified,waived}'), 'and only when asked');
ALTER TABLE t RENAME part TO other;
SELECT outcome FROM incql.verify_contract('c', true) \gset
SELECT ok(NOT incql.passes('contract:c', '{verified,waived}', ignore_severities => '{warning,info}'),
          'a clause with no severity must pass');

CREATE TABLE priced (m numeric CHECK (m > 0));
SELECT is((SELECT diagnostics -> 0 ->> 'code' FROM incql.inspect_constraints('priced')), 'admits_nan',
          'the catalog''s lower bound lets NaN in');

SELECT incql.restrict_node('t/n.nullValues', 'contract_clause', 'contract:c') \gset
GRANT SELECT ON t TO incql_writer;
SET ROLE incql_writer;
SELECT refuses($$SELECT incql.verify_contract('c')$$, '42501', 'a hidden clause is not passed over');
RESET ROLE;
