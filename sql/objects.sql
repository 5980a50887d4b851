-- The examples in docs/objects.md.
CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA shop;
CREATE SCHEMA copy;
CREATE TABLE shop.tickets (id serial PRIMARY KEY, status text DEFAULT 'open', opened date);
CREATE INDEX tickets_by_day ON shop.tickets (opened);
INSERT INTO shop.tickets (opened) SELECT '2026-06-19' FROM generate_series(1, 500);
CREATE TABLE copy.tickets (id serial PRIMARY KEY, status text DEFAULT 'new', opened date);
INSERT INTO copy.tickets TABLE shop.tickets;

SELECT outcome FROM incql.verify_schema('shop', 'copy', 'move', options => '{"objects": true}');

SELECT scope, diagnostics -> 0 ->> 'message' AS message
FROM incql.current_state
WHERE assertion IN ('move:sequences', 'move:objects') AND depth = 1 AND outcome <> 'passed'
ORDER BY scope;

SELECT d.content -> 'source' ->> 'default' AS source, d.content -> 'target' ->> 'default' AS target
FROM incql.observations o JOIN incql.restricted_details d ON d.id = o.restricted_id
WHERE o.scope = 'move:objects/column=tickets.status'
ORDER BY o.id DESC LIMIT 1;

SELECT setval('copy.tickets_id_seq', 500);
CREATE INDEX ON copy.tickets (opened);
SELECT incql.waive('move:objects/column=tickets.status', 'renamed on purpose', 'TICKET-77') > 0 AS waived;
SELECT assurance_summary FROM incql.verify('move');
SELECT incql.gate('move', accept => '{verified,waived}');

SET client_min_messages = warning;
DROP SCHEMA shop, copy CASCADE;
DROP EXTENSION pg_incql_evidence;
