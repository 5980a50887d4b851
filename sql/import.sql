CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA dw;
CREATE TABLE dw.orders (order_id bigint, total numeric);
INSERT INTO dw.orders VALUES (1, 20), (2, -5);

SELECT status, format, coverage, unsupported_fields FROM incql.import_artifact($$
apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.10
status: active
tags: [finance]
schema:
  - name: orders
    properties:
      - {name: order_id, logicalType: integer, primaryKey: true}
      - {name: total, logicalType: number, logicalTypeOptions: {minimum: 0}}
$$);
SELECT incql.declare_binding('contract:orders', 'orders', 'dw.orders') \gset
SELECT outcome, assurance_summary FROM incql.verify_contract('orders');
SELECT scope FROM incql.project('contract:orders') WHERE outcome = 'failed';

\set doc `cat test/fixtures/events.jsonl` \\ SELECT status, documents FROM incql.import_artifact(:'doc');
SELECT incql.declare_binding('postgres://dw.example:5432', prefix => 'shop.') \gset
SELECT reached_name FROM incql.which_runtime_jobs_wrote('dw.revenue') WHERE edge_kind = 'writes';

DROP EXTENSION pg_incql_evidence;
DROP TABLE dw.orders;
DROP SCHEMA dw;
