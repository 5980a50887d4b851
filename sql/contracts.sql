CREATE EXTENSION pg_incql_evidence;
CREATE TABLE shipments (id integer PRIMARY KEY, kilos numeric, carrier text);
INSERT INTO shipments VALUES (1, 20, 'rail'), (2, -1, NULL), (3, 'NaN', 'ship');

SELECT status FROM incql.import_artifact($$
apiVersion: v3.1.0
kind: DataContract
id: shipments
version: 1.0.0
status: active
servers: [{server: dw, type: postgres, host: dw.example, database: shop}]
schema:
  - name: shipments
    properties:
      - {name: id, physicalType: bigint, primaryKey: true}
      - {name: kilos, logicalType: number, logicalTypeOptions: {minimum: 0}}
      - name: carrier
        quality: [{metric: nullValues, unit: percent, mustBeLessThan: 10, severity: warning}]
$$);
SELECT incql.declare_binding('contract:shipments', 'shipments', 'public.shipments') \gset
SELECT outcome, assurance_summary FROM incql.verify_contract('shipments');
SELECT c.clause, p.diagnostics -> 0 ->> 'message' AS message
FROM incql.project('contract:shipments') p JOIN incql.contract_clauses c USING (scope)
WHERE p.outcome <> 'passed' ORDER BY c.clause;

SELECT row_key, row_values FROM incql.violations('contract:shipments/dataset=shipments/clause=kilos.minimum');

ALTER TABLE shipments ALTER id TYPE bigint;
UPDATE shipments SET kilos = 1 WHERE id > 1;
SELECT outcome FROM incql.verify_contract('shipments');
SELECT incql.passes('contract:shipments') AS strictly,
       incql.passes('contract:shipments', ignore_severities => '{warning,info}') AS but_for_warnings;

DROP EXTENSION pg_incql_evidence;
DROP TABLE shipments;
