-- A database with every kind of object, in SQL that PostgreSQL 12 takes. It favours what servers
-- print in different ways, from one version or one restore to the next.
CREATE EXTENSION citext;
CREATE EXTENSION btree_gist;
CREATE SCHEMA shop;
CREATE SCHEMA "Odd.Schema";

CREATE TYPE shop.mood AS ENUM ('low', 'high');
CREATE TYPE shop.size AS ENUM ('s', 'm', 'l');
CREATE TYPE shop.pair AS (a int, b text COLLATE "C");
CREATE TYPE shop.span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE DOMAIN shop.code AS varchar(8) NOT NULL DEFAULT 'none' CHECK (VALUE IN ('none', 'some'));
CREATE DOMAIN shop.percent AS numeric CONSTRAINT in_range CHECK (VALUE BETWEEN 0 AND 100 AND VALUE <> 13);
CREATE COLLATION shop.bytewise (locale = 'C');

CREATE FUNCTION shop.double(n int DEFAULT 1) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT n * 2';
CREATE FUNCTION shop.double(n text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT n || n';
CREATE FUNCTION shop.describe(m shop.mood, OUT word text, OUT c citext) LANGUAGE sql
    SECURITY DEFINER SET search_path = pg_catalog AS 'SELECT m::text, NULL::public.citext';
CREATE FUNCTION shop.rank_of(shop.mood) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION shop.stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION shop.watch() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
CREATE PROCEDURE shop.tidy(days int, INOUT done boolean DEFAULT false) LANGUAGE plpgsql AS 'BEGIN END';
CREATE AGGREGATE shop.total(int) (sfunc = int4pl, stype = int, initcond = '0');
CREATE OPERATOR shop.=== (leftarg = int, rightarg = int, function = int4eq);
CREATE OPERATOR CLASS shop.same_ops FOR TYPE int USING hash AS OPERATOR 1 shop.===, FUNCTION 1 hashint4(int);
CREATE CAST (shop.mood AS int) WITH FUNCTION shop.rank_of(shop.mood);
CREATE TEXT SEARCH DICTIONARY shop.plain (template = simple, accept = false);
CREATE TEXT SEARCH CONFIGURATION shop.search (copy = simple);
CREATE EVENT TRIGGER watching ON sql_drop WHEN TAG IN ('DROP SERVER') EXECUTE FUNCTION shop.watch();

CREATE TABLE shop.customers (
    id serial PRIMARY KEY,
    gone int,
    email citext NOT NULL UNIQUE,
    name text COLLATE "C",
    status varchar(10) DEFAULT 'new' CONSTRAINT known_status CHECK (status IN ('new', 'old', 'it''s')),
    mood shop.mood DEFAULT 'low',
    code shop.code,
    "json" int CHECK ("json" > 0),
    "system_user" text,
    joined timestamptz DEFAULT '2020-01-01 00:00+02');
ALTER TABLE shop.customers DROP gone;

CREATE SEQUENCE shop.document_no START 1000;
CREATE SEQUENCE shop.spare AS integer INCREMENT -5 CYCLE;
CREATE TABLE shop.orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    document bigint DEFAULT nextval('shop.document_no'),
    customer int REFERENCES shop.customers ON DELETE CASCADE,
    referrer int CONSTRAINT referred REFERENCES shop.customers DEFERRABLE,
    quantity int CONSTRAINT sane CHECK (quantity BETWEEN 1 AND 99 AND quantity <> 13),
    price numeric(10, 2) DEFAULT -1.5e3,
    doubled int GENERATED ALWAYS AS (shop.double(quantity)) STORED,
    note text CONSTRAINT tidy CHECK (trim(BOTH ' ' FROM note) = note AND substring(note FROM 1 FOR 2) <> '--'
                                     OR position('\' IN note) = 0 OR overlay(note PLACING 'x' FROM 1) = trim(LEADING FROM note)),
    placed timestamptz DEFAULT now(),
    local_time timestamp DEFAULT (now() AT TIME ZONE 'UTC'),
    during tstzrange,
    CONSTRAINT apart EXCLUDE USING gist (customer WITH =, during WITH &&) WHERE (quantity > 1));
ALTER TABLE shop.orders ADD CONSTRAINT priced CHECK (price <> 0) NOT VALID;
CREATE TABLE shop.invoices (document bigint DEFAULT nextval('shop.document_no'), scan oid);
CREATE INDEX orders_by_day ON shop.orders ((placed AT TIME ZONE 'UTC') DESC NULLS LAST) INCLUDE (price);
CREATE INDEX orders_by_note ON shop.orders (substring(note FROM 2), note text_pattern_ops) WHERE quantity IN (1, 2);
CREATE INDEX orders_by_customer ON shop.orders (customer) WITH (fillfactor = 70);
CREATE INDEX orders_by_text ON shop.orders USING gin (to_tsvector('shop.search', note));
CREATE UNIQUE INDEX customers_by_name ON shop.customers (name) WHERE status NOT IN ('old', 'gone');
CREATE STATISTICS shop.related ON customer, quantity FROM shop.orders;

CREATE TRIGGER stamped BEFORE UPDATE OF price ON shop.orders FOR EACH ROW
    WHEN (old.price IS DISTINCT FROM new.price) EXECUTE FUNCTION shop.stamp('a', 'b');
CREATE TRIGGER resting AFTER INSERT ON shop.orders REFERENCING NEW TABLE AS added EXECUTE FUNCTION shop.stamp();
ALTER TABLE shop.orders DISABLE TRIGGER resting;
CREATE CONSTRAINT TRIGGER late AFTER DELETE ON shop.orders FROM shop.customers DEFERRABLE
    FOR EACH ROW EXECUTE FUNCTION shop.stamp();
CREATE RULE logged AS ON DELETE TO shop.invoices WHERE old.document > 0
    DO ALSO (UPDATE shop.orders SET note = 'x' WHERE document = old.document; DELETE FROM shop.orders o USING shop.customers c WHERE c.id = o.customer);

CREATE TABLE shop.notes (author name, customer int);
ALTER TABLE shop.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shop.notes FOR UPDATE TO clerk USING (author = current_user)
    WITH CHECK (EXISTS (SELECT 'x' FROM shop.customers c WHERE c.id = customer AND c.status IN ('new', 'old')));

CREATE TABLE shop.events (id int GENERATED BY DEFAULT AS IDENTITY, day date, customer int REFERENCES shop.customers,
                          CHECK (id > 0), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE shop.events_2025 PARTITION OF shop.events FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
CREATE TABLE shop.events_2026 PARTITION OF shop.events FOR VALUES FROM ('2026-01-01') TO ('2027-01-01')
    PARTITION BY HASH (id);
CREATE TABLE shop.events_2026_all PARTITION OF shop.events_2026 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX events_by_customer ON shop.events (customer);
CREATE TRIGGER noted AFTER INSERT ON shop.events FOR EACH ROW EXECUTE FUNCTION shop.stamp();
CREATE TABLE shop.alarms (event int, day date, FOREIGN KEY (event, day) REFERENCES shop.events);
CREATE TABLE shop.flags (region varchar(2), is_on boolean) PARTITION BY LIST (lower(region));
CREATE TABLE shop.flags_north PARTITION OF shop.flags FOR VALUES IN ('no', 'se', NULL);
CREATE TABLE shop.flags_rest PARTITION OF shop.flags DEFAULT;
CREATE TABLE shop.things (id serial, weight int NOT NULL CHECK (weight > 0));
CREATE TABLE shop.boxes (lid boolean) INHERITS (shop.things);
CREATE UNLOGGED TABLE shop.scratch (id serial);
CREATE TABLE "Odd.Schema"."a/b=c" ("x""y" int PRIMARY KEY, "true" boolean CHECK ("true" OR true));

CREATE VIEW shop.simple WITH (security_barrier) AS
    SELECT id, name AS label, "json", c AS whole, 1 + 1 FROM shop.customers c WHERE status IN ('new', 'old');
CREATE VIEW shop.writable AS SELECT id, name FROM shop.customers WHERE id > 0 WITH CHECK OPTION;
ALTER VIEW shop.writable ALTER name SET DEFAULT 'nobody';
CREATE VIEW shop.joined AS
    SELECT o.id, c.name FROM shop.orders o JOIN shop.customers c ON c.id = o.customer LEFT JOIN shop.notes USING (customer);
CREATE VIEW shop.grouped AS
    SELECT customer AS quantity, sum(quantity), date_part('year', placed), rank() OVER w, count(*) FILTER (WHERE price > 1)
    FROM shop.orders GROUP BY ROLLUP (customer), 3 HAVING max(price) > 0
    WINDOW w AS (PARTITION BY customer ORDER BY sum(quantity)) ORDER BY customer, 2 LIMIT 5;
CREATE VIEW shop.united AS
    SELECT id, 'c' AS sort, NULL::int AS n FROM shop.customers UNION ALL SELECT quantity, 'o', 1 FROM shop.orders
    UNION (SELECT 1, 'x', NULL ORDER BY 1 LIMIT 1);
CREATE VIEW shop.nested AS
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 3)
    SELECT n, (SELECT max(id) FROM shop.orders WHERE quantity = n), EXISTS (SELECT 'x', 1 FROM shop.things),
           (now(), now()) OVERLAPS (now(), now()), n OPERATOR(shop.===) 1 AS is_one
    FROM up;
CREATE VIEW shop.derived AS SELECT a, b FROM (SELECT 1 AS a, 'x' AS b, 2) s ORDER BY a;
CREATE VIEW shop.series AS SELECT DISTINCT ON (g) g, (ROW(g, 'x')::shop.pair).b FROM generate_series(1, 3) g;
CREATE VIEW shop.listed AS VALUES (1, 'a'), (2, 'b');
CREATE MATERIALIZED VIEW shop.totals AS SELECT customer, shop.total(quantity) FROM shop.orders GROUP BY 1;
CREATE UNIQUE INDEX totals_by_customer ON shop.totals (customer);
CREATE MATERIALIZED VIEW shop.later AS SELECT id FROM shop.customers WITH NO DATA;

GRANT ALL ON shop.orders TO clerk;
GRANT UPDATE (name) ON shop.customers TO clerk;
REVOKE EXECUTE ON FUNCTION shop.describe FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT INSERT ON TABLES TO clerk;
ALTER TABLE shop.scratch OWNER TO clerk;

INSERT INTO shop.customers (email, name) VALUES ('a@example.com', 'A'), ('b@example.com', 'B');
INSERT INTO shop.orders (customer, quantity, note, placed, local_time) VALUES (1, 2, 'x', '2026-01-01 00:00+00', '2026-01-01');
INSERT INTO shop.events (day, customer) VALUES ('2026-06-01', 1);
INSERT INTO shop.invoices (scan) VALUES
    (lo_from_bytea(7001, 'a signed agreement')), (lo_from_bytea(7002, '')),
    (lo_from_bytea(7003, convert_to(repeat('0123456789abcdef', 32768), 'UTF8')));
REFRESH MATERIALIZED VIEW shop.totals;
