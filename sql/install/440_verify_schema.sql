CREATE FUNCTION incql_internal.folds_names(options jsonb, profile text) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(options -> 'fold_names' = 'true', (
    SELECT p.options -> 'fold_names' = 'true'
    FROM incql_internal.profile_reference(profile) parts,
         incql_internal.find_profile(parts[1], parts[2]::integer) p), false);

-- In the form that fold_name() gives, so that it pairs with the name that folds to it.
CREATE FUNCTION incql_internal.name_as_it_is(name text) RETURNS text
LANGUAGE sql STABLE RETURN encode(convert_to(name, 'UTF8'), 'hex');

-- The tables and materialized views of two schemas, paired by name, each with its assertion's name,
-- key and options.
-- options may have "tables": for each table's name, its own options, "key" and "partition_by".
CREATE FUNCTION incql_internal.schema_tables(
    set_name text, source text, target text, options jsonb, profile text DEFAULT NULL)
RETURNS TABLE (assertion text, source_table text, target_table text, key text[],
               partition_by text[], table_options jsonb, own_options jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fold CONSTANT boolean := incql_internal.folds_names(options, profile);
    unused jsonb := coalesce(options -> 'tables', jsonb_build_object());
    mark CONSTANT text := options ->> 'watermark_column';
    is_mark_found boolean := mark IS NULL;
    pair record;
BEGIN
    IF jsonb_typeof(options) <> 'object' OR jsonb_typeof(unused) <> 'object'
       OR jsonb_path_exists(unused, 'strict $.* ? (@.type() != "object")')
       OR jsonb_path_exists(unused, 'lax $.*.keyvalue() ? ((@.key == "key" || @.key == "partition_by")'
                                    ' && @.value.type() != "array")') THEN
        RAISE EXCEPTION 'malformed options' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Options are an object, and "tables" has an object for each table.',
            HINT = 'For example: {"tables": {"orders": {"partition_by": ["day"]}}}.';
    END IF;

    FOR pair IN
        WITH tables AS (
            SELECT c.oid, n.nspname, c.relname::text,
                   -- Names that differ only in case within one schema are not folded.
                   CASE WHEN fold AND count(*) OVER (PARTITION BY n.oid, folded) = 1
                        THEN folded ELSE incql_internal.name_as_it_is(c.relname) END AS pairing
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
                 incql_internal.fold_name(c.relname) AS folded
            WHERE n.nspname IN (source, target) AND c.relkind IN ('r', 'p', 'f', 'm')
              AND NOT EXISTS (SELECT FROM pg_partition_ancestors(c.oid) above
                              JOIN pg_class parent ON parent.oid = above.relid
                              WHERE parent.oid <> c.oid AND parent.relnamespace = n.oid)
        )
        SELECT coalesce(s.relname, t.relname) AS name, coalesce(t.relname, s.relname) AS target_name,
               coalesce(incql_internal.catalog_key(s.oid), incql_internal.catalog_key(t.oid)) AS key,
               EXISTS (SELECT FROM pg_attribute a
                       WHERE a.attrelid IN (s.oid, t.oid) AND a.attnum > 0
                         AND (a.attname = mark OR (fold AND incql_internal.fold_name(a.attname)
                                                            = incql_internal.fold_name(mark)))) AS has_mark
        FROM (SELECT * FROM tables WHERE nspname = source) s
        FULL JOIN (SELECT * FROM tables WHERE nspname = target) t USING (pairing)
        ORDER BY 1
    LOOP
        own_options := unused -> pair.name;
        table_options := coalesce(options - 'tables', '{}') || coalesce(own_options, '{}');
        assertion := set_name || '.' || incql.scope_name(pair.name);
        source_table := format('%I.%I', source, pair.name);
        target_table := format('%I.%I', target, pair.target_name);
        key := CASE WHEN table_options ? 'key'
                    THEN ARRAY(SELECT jsonb_array_elements_text(table_options -> 'key'))
                    WHEN (table_options -> 'ignore_columns' ?| pair.key) IS NOT TRUE THEN pair.key END;
        partition_by := ARRAY(SELECT jsonb_array_elements_text(table_options -> 'partition_by'));
        table_options := table_options - 'key' - 'partition_by';
        -- A table that the schema's watermark does not fit is compared in full.
        IF mark IS NOT NULL AND (pair.has_mark AND cardinality(key) > 0) IS NOT TRUE
           AND (own_options ? 'watermark_column') IS NOT TRUE THEN
            table_options := table_options - 'watermark_column' - 'watermark' - 'incremental';
        END IF;
        is_mark_found := is_mark_found OR pair.has_mark;
        unused := unused - pair.name;
        RETURN NEXT;
    END LOOP;

    IF NOT is_mark_found THEN
        RAISE EXCEPTION 'column "%" does not exist', mark USING
            ERRCODE = 'undefined_column',
            DETAIL = 'It is named in watermark_column, and is in no table of either schema.',
            HINT = 'Give the name as it is stored, without quotes.';
    END IF;
    IF unused <> '{}' THEN
        RAISE EXCEPTION 'table "%" is in neither schema', (SELECT min(k) FROM jsonb_object_keys(unused) k)
        USING
            ERRCODE = 'undefined_table',
            DETAIL = 'It is named in the option tables.',
            HINT = 'Give the name as it is stored in the source, without the schema.';
    END IF;
END
$$;

CREATE FUNCTION incql_internal.position_query(sequence text) RETURNS text
LANGUAGE sql STABLE RETURN 'SELECT last_value, is_called FROM ' || sequence;

-- Each of the source's sequences with the target's: that of the same column, or of the same name.
-- A foreign table shows no sequence, so the target's others are held against the columns they fill.
-- The queries give the last value, and whether it has been used.
CREATE FUNCTION incql_internal.schema_sequences(source text, target text, fold boolean)
RETURNS TABLE (name text, source_query text, target_query text, source_step bigint,
               target_step bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH sequences AS (
        SELECT n.nspname::text AS schema, c.relname::text AS name, s.seqincrement AS step,
               incql_internal.position_query(format('%I.%I', n.nspname, c.relname)) AS query,
               owned.owner, owned.is_number,
               CASE WHEN fold AND count(*) OVER (PARTITION BY n.oid, folded_name) = 1
                    THEN folded_name ELSE incql_internal.name_as_it_is(c.relname) END AS by_name,
               CASE WHEN fold AND count(*) OVER (PARTITION BY n.oid, folded_owner) = 1
                    THEN folded_owner ELSE incql_internal.name_as_it_is(owned.owner::text) END AS by_owner
        FROM pg_sequence s
        JOIN pg_class c ON c.oid = s.seqrelid
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN LATERAL (
            SELECT ARRAY[owner.relname, a.attname]::text[] AS owner,
                   a.atttypid = ANY ('{int2,int4,int8,numeric}'::regtype[]) AS is_number
            FROM pg_depend d
            JOIN pg_class owner ON owner.oid = d.refobjid
            JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
            WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
              AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
            LIMIT 1) owned ON true,
        incql_internal.fold_name(c.relname) AS folded_name,
        incql_internal.fold_name(owned.owner::text) AS folded_owner
        WHERE n.nspname IN (source, target)
    ), pairs AS (
        SELECT s.name, s.query AS source_query, t.query AS target_query, s.step AS source_step,
               t.step AS target_step
        FROM sequences s
        LEFT JOIN LATERAL (SELECT * FROM sequences t
                           WHERE t.schema = target AND (t.by_owner = s.by_owner OR t.by_name = s.by_name)
                           ORDER BY (t.by_owner = s.by_owner) IS TRUE DESC, t.name LIMIT 1) t ON true
        WHERE s.schema = source
    )
    SELECT * FROM pairs
    UNION ALL
    SELECT t.name,
           format('SELECT %s(%I)::bigint, true FROM %I.%I HAVING count(%2$I) > 0',
                  CASE WHEN t.step > 0 THEN 'max' ELSE 'min' END, t.owner[2], target, t.owner[1]),
           t.query, t.step, t.step
    FROM sequences t
    WHERE t.schema = target AND t.is_number
      AND NOT EXISTS (SELECT FROM pairs p WHERE p.target_query = t.query OR p.name = t.name)
    ORDER BY 1;
END;

-- The views and sequences of two schemas that neither the given relations nor their sequences' check read.
CREATE FUNCTION incql_internal.schema_omissions(source text, target text, compared text[], fold boolean)
RETURNS TABLE (views text[], sequences text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(name ORDER BY name COLLATE "C") FILTER (WHERE c.relkind = 'v'),
           array_agg(name ORDER BY name COLLATE "C") FILTER (WHERE c.relkind = 'S')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         format('%I.%I', n.nspname, c.relname) AS name
    WHERE n.nspname IN (source, target) AND name NOT IN (SELECT unnest(compared))
      AND (c.relkind = 'v'
           OR c.relkind = 'S' AND n.nspname = target AND incql_internal.position_query(name) NOT IN (
                  SELECT target_query FROM incql_internal.schema_sequences(source, target, fold)
                  WHERE target_query IS NOT NULL));
END;

CREATE FUNCTION incql_internal.columns_of(relations text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT a.attname::text
             FROM unnest(relations) AS relation JOIN pg_attribute a ON a.attrelid = to_regclass(relation)
             WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY 1);

-- Declares the set, and an assertion about the sequences if there are any.
CREATE FUNCTION incql_internal.declare_schemas(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb,
    OUT set_id bigint, OUT sequences_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schemas CONSTANT jsonb := jsonb_build_object('source', source, 'target', target);
    whole CONSTANT jsonb := schemas || jsonb_build_object('options', lasting, 'profile', profile)
                            || jsonb_strip_nulls(jsonb_build_object('omissions', nullif(omissions, '[]')));
    fold CONSTANT boolean := incql_internal.folds_names(lasting, profile);
    draft incql.assertions;
BEGIN
    IF EXISTS (SELECT FROM incql_internal.schema_sequences(source, target, fold)) THEN
        members := members || (name || ':sequences');
        sequences_id := incql_internal.declare_comparison(
            name || ':sequences',
            schemas || '{"sequences": true, "in_schema": true}' || jsonb_build_object('fold_names', fold),
            NULL, '{sequence}', 'position');
    END IF;
    IF cardinality(members) = 0 THEN
        RAISE EXCEPTION 'there is nothing to compare' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('Neither %I nor %I has a table or a materialized view.', source, target),
            HINT = 'Check the schemas'' names. Compare plain views with incql.verify().';
    END IF;
    draft.name := name;
    draft.kind := 'set';
    draft.intent := 'the target schema matches the source';
    draft.members := members;
    draft.definition := whole;
    IF lasting <> '{}' THEN
        draft.definition := whole || jsonb_build_object(
            'options', 'sha256:' || encode(sha256(convert_to(lasting::text, 'UTF8')), 'hex'));
    END IF;
    set_id := incql_internal.revise_assertion(draft, nullif(whole, draft.definition));
END
$$;

CREATE FUNCTION incql_internal.set_to_rerun(name text)
RETURNS TABLE (set_id bigint, members text[], schemas jsonb, needs_trust boolean, author text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.id, a.members, whole,
           (a.restricted_id IS NOT NULL AND NOT is_familiar) OR EXISTS (
               SELECT FROM incql_internal.schema_tables(name, whole ->> 'source', whole ->> 'target',
                                                        whole -> 'options', whole ->> 'profile') t,
                           unnest(ARRAY[t.source_table, t.target_table]) AS relation
               WHERE NOT (is_familiar AND t.assertion = ANY (a.members))
                 AND incql_internal.needs_trust(to_regclass(relation), author)),
           author
    FROM incql_internal.find_assertion(name) a, incql_internal.has_run(a.id) AS is_familiar,
         incql_internal.chosen_by(a) AS author,
         incql_internal.unredacted(a.definition, a.restricted_id) AS whole;
END;

CREATE FUNCTION incql.verify_schema(
    source regnamespace, target regnamespace, assertion text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_schema';
COMMENT ON FUNCTION incql.verify_schema IS
    'Verifies all tables and sequences of two schemas as one set, by default named as the target.';
GRANT EXECUTE ON FUNCTION incql.verify_schema TO incql_writer;
