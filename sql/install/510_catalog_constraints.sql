-- What the catalogs say of a relation. A claim "holds" if the server enforces it on every row that
-- reading the relation gives. Even then it is only attested.

CREATE FUNCTION incql_internal.subject_name(relation oid) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_subject_name';

CREATE TYPE incql_internal.catalog_claim AS (
    kind text, columns text[], params jsonb, reference text, doubts jsonb, notes jsonb);

CREATE FUNCTION incql_internal.diagnostic_if(applies boolean, code text, message text)
RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN applies THEN incql_internal.diagnostic(code, message) ELSE '[]' END;

CREATE FUNCTION incql_internal.column_names(relation oid, numbers smallint[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT a.attname::text FROM unnest(numbers) WITH ORDINALITY AS k (attnum, place)
             JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = k.attnum ORDER BY k.place);

CREATE FUNCTION incql_internal.doubt_if_foreign(relation oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (SELECT FROM incql_internal.foreign_tables_beneath(relation)), 'foreign_table',
    'The rows lie on another server, and this one enforces nothing on them.');

CREATE FUNCTION incql_internal.doubt_if_inherited(relation oid, is_local boolean) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    is_local AND EXISTS (SELECT FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
                         WHERE i.inhparent = relation AND NOT c.relispartition),
    'inheritance_children', 'It does not bind the rows of the tables that inherit.');

CREATE FUNCTION incql_internal.doubt_if_not_valid(is_valid boolean) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(NOT is_valid, 'not_valid',
                                    'It is NOT VALID: rows that were already there may break it.');

-- Since 18. A constraint that is NOT ENFORCED is never valid either, and that is the lesser doubt.
CREATE FUNCTION incql_internal.doubt_if_unchecked(constraint_id oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN to_jsonb(c) -> 'conenforced' = 'false'
                    THEN incql_internal.diagnostic('not_enforced', 'It is NOT ENFORCED: any row may break it.')
                    ELSE incql_internal.doubt_if_not_valid(c.convalidated) END
        FROM pg_constraint c WHERE c.oid = constraint_id);

-- Since 18, attnotnull is also set by a NOT NULL that is NOT VALID.
CREATE FUNCTION incql_internal.may_have_older_nulls(relation oid, number smallint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_constraint c
               WHERE c.conrelid = relation AND c.contype = 'n' AND c.conkey = ARRAY[number]
                 AND NOT c.convalidated);

CREATE FUNCTION incql_internal.note_if_deferrable(is_deferrable boolean) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(is_deferrable, 'deferrable',
                                    'It is deferrable: a transaction may break it until it commits.');

-- An index over an expression makes no claim about columns.
CREATE FUNCTION incql_internal.catalog_keys(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT claimed.kind, incql_internal.column_names(relation, k.numbers),
           CASE WHEN n.lets_nulls_repeat THEN '{"nulls_distinct": true}' ELSE '{}' END::jsonb,
           'index:' || incql_internal.subject_name(i.indexrelid),
           incql_internal.diagnostic_if(NOT i.indisvalid, 'index_invalid',
                                        'The index is invalid, so rows may break it.')
           || incql_internal.diagnostic_if(i.indpred IS NOT NULL, 'index_partial',
                                           'The index is partial, and binds only some rows.')
           || incql_internal.doubt_if_inherited(relation, true),
           incql_internal.note_if_deferrable(NOT i.indimmediate)
           || incql_internal.diagnostic_if(n.lets_nulls_repeat, 'nulls_distinct',
                                           'Keys with a NULL may repeat, and a comparison takes them as equal.')
           || incql_internal.diagnostic_if(i.indnullsnotdistinct, 'nulls_not_distinct',
                                           'It is NULLS NOT DISTINCT: keys with a NULL cannot repeat either.')
    FROM pg_index i
    CROSS JOIN LATERAL (SELECT ARRAY(
        SELECT number FROM unnest(i.indkey::smallint[]) WITH ORDINALITY AS listed (number, place)
        WHERE place <= i.indnkeyatts GROUP BY number ORDER BY min(place))) AS k (numbers)
    CROSS JOIN LATERAL (
        SELECT NOT i.indnullsnotdistinct
               AND NOT every(a.attnotnull AND NOT incql_internal.may_have_older_nulls(relation, a.attnum))
        FROM pg_attribute a
        WHERE a.attrelid = relation AND a.attnum = ANY (k.numbers)) AS n (lets_nulls_repeat)
    JOIN (VALUES ('unique_key'), ('primary_key_shape')) AS claimed (kind)
      ON claimed.kind = 'unique_key' OR i.indisprimary
    WHERE i.indrelid = relation AND i.indisunique AND 0 <> ALL (k.numbers);
END
$$;

CREATE FUNCTION incql_internal.catalog_non_nulls(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'non_null', ARRAY[a.attname::text], '{}'::jsonb, 'column:' || a.attname,
           incql_internal.doubt_if_foreign(relation)
           || incql_internal.doubt_if_not_valid(NOT incql_internal.may_have_older_nulls(relation, a.attnum))
           || incql_internal.doubt_if_inherited(relation, EXISTS (
               SELECT FROM incql_internal.relations_beneath(relation) AS beneath
               JOIN pg_attribute child ON child.attrelid = beneath AND child.attname = a.attname
               WHERE NOT child.attnotnull)),
           '[]'::jsonb
    FROM pg_attribute a
    WHERE a.attrelid = relation AND a.attnum > 0 AND a.attnotnull AND NOT a.attisdropped;
END;

-- Each partition, on either side, has a constraint and triggers of its own.
CREATE FUNCTION incql_internal.doubt_if_disabled(foreign_key oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (WITH RECURSIVE family (id) AS (
                SELECT foreign_key
                UNION ALL
                SELECT c.oid FROM family JOIN pg_constraint c ON c.conparentid = family.id)
            SELECT FROM family JOIN pg_trigger t ON t.tgconstraint = family.id
            WHERE t.tgenabled IN ('D', 'R')),
    'not_enforced', 'The triggers that enforce it are disabled.');

-- A looser equality makes a unique index say more than the exact claim, and a foreign key less.
CREATE FUNCTION incql_internal.doubt_if_loosely_matched(foreign_key oid) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (SELECT FROM pg_constraint c JOIN pg_operator o ON o.oid = ANY (c.conpfeqop)
            WHERE c.oid = foreign_key
              AND (o.oprnamespace <> 'pg_catalog'::regnamespace OR o.oprleft = 'interval'::regtype))
    OR EXISTS (SELECT FROM pg_constraint c
               JOIN pg_attribute a ON a.attrelid = c.confrelid AND a.attnum = ANY (c.confkey)
               JOIN pg_collation l ON l.oid = a.attcollation
               WHERE c.oid = foreign_key AND NOT l.collisdeterministic),
    'other_equality', 'Its type or collation may match values that are not exactly equal.');

-- A key to a partitioned table has a row for each partition too. A temporal key is not by equality.
CREATE FUNCTION incql_internal.catalog_references(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'foreign_key_relationship', incql_internal.column_names(relation, c.conkey),
           jsonb_build_object('references', incql_internal.subject_name(c.confrelid),
                              'referenced_columns', incql_internal.column_names(c.confrelid, c.confkey),
                              'match_full', c.confmatchtype = 'f'),
           'constraint:' || c.conname,
           incql_internal.doubt_if_unchecked(c.oid)
           || coalesce(nullif(incql_internal.doubt_if_inherited(relation, true), '[]'),
                       incql_internal.doubt_if_inherited(c.confrelid, true))
           || incql_internal.doubt_if_disabled(c.oid)
           || incql_internal.doubt_if_loosely_matched(c.oid),
           incql_internal.note_if_deferrable(c.condeferrable)
    FROM pg_constraint c
    WHERE c.conrelid = relation AND c.contype = 'f' AND pg_get_constraintdef(c.oid) !~ ', PERIOD '
      AND NOT EXISTS (SELECT FROM pg_constraint parent
                      WHERE parent.oid = c.conparentid AND parent.conrelid = relation);
END;

-- Reads a CHECK on one column that is a list of constants, or bounds by numbers, and nothing else.
CREATE FUNCTION incql_internal.read_check(expression text, column_name text, OUT kind text, OUT params jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := regexp_replace(quote_ident(column_name), '(\W)', '\\\1', 'g');
    number CONSTANT text := $re$[(']?(-?[0-9]+(?:\.[0-9]+)?)[)']?(?:::(?:integer|bigint|numeric))?$re$;
    bound CONSTANT text := format('\(%s ([<>]=?) %s\)', name, number);
    item CONSTANT text := $re$'((?:[^'\\]|'')*)'::(?:text|character varying)|([0-9]+)$re$;
    items CONSTANT text := (regexp_match(expression, format(
        '^\((?:%1$s|\(%1$s\)::text) = ANY \(\(?ARRAY\[(.*[^[])\](?:\)::text\[\])?\)\)$', name)))[1];
BEGIN
    IF items ~ format('^(?:%1$s)(?:, (?:%1$s))*$', item) THEN
        SELECT 'accepted_values', jsonb_build_object('values', jsonb_agg(
                   coalesce(to_jsonb(replace(m[1], '''''', '''')), to_jsonb(m[2]::numeric))))
        INTO kind, params FROM regexp_matches(items, item, 'g') AS m;
    ELSIF expression ~ format('^(?:%1$s|\(%1$s AND %1$s\))$', bound) THEN
        SELECT 'range_bound', jsonb_object_agg(
                   CASE m[1] WHEN '>=' THEN 'min' WHEN '<=' THEN 'max'
                             WHEN '>' THEN 'exclusive_min' ELSE 'exclusive_max' END, m[2]::numeric)
        INTO kind, params FROM regexp_matches(expression, bound, 'g') AS m;
    END IF;
END
$$;

CREATE FUNCTION incql_internal.catalog_checks(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT claim.kind, ARRAY[a.attname::text], claim.params, 'constraint:' || c.conname,
           incql_internal.doubt_if_unchecked(c.oid)
           || incql_internal.doubt_if_foreign(relation)
           || incql_internal.doubt_if_inherited(relation, c.connoinherit),
           incql_internal.diagnostic_if(
               claim.kind = 'range_bound' AND NOT claim.params ?| '{max,exclusive_max}'
               AND a.atttypid NOT IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype),
               'admits_nan', 'The server lets NaN pass a lower bound, and a check does not.')
    FROM pg_constraint c
    JOIN pg_attribute a ON a.attrelid = relation AND c.conkey = ARRAY[a.attnum]
    LEFT JOIN pg_collation l ON l.oid = a.attcollation
    CROSS JOIN incql_internal.read_check(pg_get_expr(c.conbin, relation), a.attname) AS claim
    WHERE c.conrelid = relation AND c.contype = 'c' AND claim.kind IS NOT NULL
      AND l.collisdeterministic IS NOT FALSE;
END;

-- Records what the catalogs say, of all constraints or of the one named, and withdraws what they no
-- longer say. Returns the observations that stand.
CREATE FUNCTION incql_internal.attest_catalog(relation oid, only_name text DEFAULT NULL)
RETURNS bigint[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    subject CONSTANT text := incql_internal.subject_name(relation);
    claim record;
    standing bigint[] := ARRAY[]::bigint[];
BEGIN
    FOR claim IN
        SELECT DISTINCT ON (name COLLATE "C") c.kind, c.columns, checked, c.reference, c.doubts, c.notes
        FROM (SELECT * FROM incql_internal.catalog_keys(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_non_nulls(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_references(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_checks(relation)) c,
             incql_internal.constraint_params(c.kind, c.columns, c.params) AS checked,
             incql_internal.constraint_name(c.kind, subject, c.columns, checked, 'exact@1') AS name
        WHERE (name = only_name) IS NOT FALSE
        ORDER BY name COLLATE "C", jsonb_array_length(c.doubts), jsonb_array_length(c.notes), c.reference
    LOOP
        standing := standing || incql_internal.record_attestation(
            incql_internal.keep_constraint(claim.kind, subject, claim.columns, claim.checked, 'exact'),
            'engine', 'catalog', CASE WHEN claim.doubts = '[]' THEN 'passed' ELSE 'undetermined' END,
            ARRAY[claim.reference], claim.doubts || claim.notes);
    END LOOP;

    PERFORM incql_internal.record_attestation(
        c, 'engine', 'catalog', 'undetermined', '{}',
        incql_internal.diagnostic('left_catalog', 'The catalog no longer says this.'))
    FROM incql.constraints c
    WHERE c.subject = subject AND (c.name = only_name) IS NOT FALSE
      AND (SELECT o.basis = 'catalog' AND o.id <> ALL (standing) FROM incql.observations o
           WHERE o.assertion_id = c.assertion_id AND o.origin = 'engine' ORDER BY o.id DESC LIMIT 1)
      AND NOT EXISTS (SELECT FROM incql.observations o
                      WHERE o.id = ANY (standing) AND o.assertion_id = c.assertion_id);
    RETURN standing;
END
$$;
