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

-- The views of two schemas that are not among the given relations.
CREATE FUNCTION incql_internal.other_views(source text, target text, compared text[]) RETURNS text[]
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(name ORDER BY name COLLATE "C")
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         format('%I.%I', n.nspname, c.relname) AS name
    WHERE n.nspname IN (source, target) AND c.relkind = 'v' AND name NOT IN (SELECT unnest(compared));
END;

CREATE FUNCTION incql_internal.columns_of(relations text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT a.attname::text
             FROM unnest(relations) AS relation JOIN pg_attribute a ON a.attrelid = to_regclass(relation)
             WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY 1);

CREATE FUNCTION incql_internal.declare_schemas(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb,
    OUT set_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schemas CONSTANT jsonb := jsonb_build_object('source', source, 'target', target);
    whole CONSTANT jsonb := schemas || jsonb_build_object('options', lasting, 'profile', profile)
                            || jsonb_strip_nulls(jsonb_build_object('omissions', nullif(omissions, '[]')));
    draft incql.assertions;
BEGIN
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
