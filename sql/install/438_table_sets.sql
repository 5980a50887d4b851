-- Pairing the tables of two schemas or two databases. src/checks/tables.c lists them.

CREATE FUNCTION incql_internal.folds_names(options jsonb, profile text) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(options -> 'fold_names' = 'true', (
    SELECT p.options -> 'fold_names' = 'true'
    FROM incql_internal.profile_reference(profile) parts,
         incql_internal.find_profile(parts[1], parts[2]::integer) p), false);

-- In the form that fold_name() gives, so that it pairs with the name that folds to it.
CREATE FUNCTION incql_internal.name_as_it_is(name text) RETURNS text
LANGUAGE sql STABLE RETURN encode(convert_to(name, 'UTF8'), 'hex');

-- The options that are the set's own. The rest are checked as each table takes them.
CREATE FUNCTION incql_internal.check_set_options(options jsonb) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT jsonb := options -> 'tables';
    schema_map CONSTANT jsonb := nullif(options -> 'schema_map', 'null');
    list text;
BEGIN
    IF jsonb_typeof(options) <> 'object' OR jsonb_typeof(tables) <> 'object'
       OR jsonb_path_exists(tables, 'strict $.* ? (@.type() != "object")')
       OR jsonb_path_exists(tables, 'lax $.*.keyvalue() ? ((@.key == "key" || @.key == "partition_by")'
                                    ' && @.value.type() != "array")') THEN
        RAISE EXCEPTION 'malformed options' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Options are an object, and "tables" has an object for each table.',
            HINT = 'For example: {"tables": {"orders": {"partition_by": ["day"]}}}.';
    END IF;
    FOREACH list IN ARRAY ARRAY['include', 'exclude'] LOOP
        IF jsonb_typeof(options -> list) NOT IN ('array', 'null') OR options -> list = '[]' AND list = 'include'
           OR jsonb_path_exists(nullif(options -> list, 'null'),
                                'strict $[*] ? (@.type() != "string" || !(@ like_regex "[.]"))') THEN
            RAISE EXCEPTION 'invalid value for option "%"', list USING
                ERRCODE = 'invalid_parameter_value',
                DETAIL = 'It takes an array of patterns, each of a schema, a dot and a table.',
                HINT = 'For example: ["public.*", "*.orders"].';
        END IF;
    END LOOP;
    IF jsonb_typeof(schema_map) <> 'object'
       OR jsonb_path_exists(schema_map, 'strict $.* ? (@.type() != "string" || @ == "")') THEN
        RAISE EXCEPTION 'invalid value for option "schema_map"' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It takes an object whose values are strings.',
            HINT = 'For example: {"public": "shop"}.';
    END IF;
END
$$;

-- The name is "schema.table", without quotes. Only * is special in a pattern.
CREATE FUNCTION incql_internal.matches_pattern(name text, pattern text) RETURNS boolean
LANGUAGE sql STABLE
RETURN name LIKE replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%') COLLATE "C";

CREATE FUNCTION incql_internal.matches_any(name text, patterns jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN jsonb_typeof(patterns) = 'array' THEN EXISTS (
    SELECT FROM jsonb_array_elements_text(patterns) pattern WHERE incql_internal.matches_pattern(name, pattern)) END;

-- Whether the options include and exclude leave a table in. Its schema is the source's.
CREATE FUNCTION incql_internal.is_chosen(name text, options jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN incql_internal.matches_any(name, options -> 'include') IS NOT FALSE
   AND incql_internal.matches_any(name, options -> 'exclude') IS NOT TRUE;

-- As name_on_server() in C.
CREATE FUNCTION incql_internal.name_on_server(schema text, name text, server text) RETURNS text
LANGUAGE sql STABLE RETURN format('%I.%I', schema, name) || coalesce('@' || quote_ident(server), '');

CREATE FUNCTION incql_internal.pair_tables(
    set_name text, tables jsonb, source_server text, target_server text, is_of_databases boolean,
    options jsonb, profile text, is_rerun boolean)
RETURNS TABLE (assertion text, source_table text, target_table text, source_columns text[],
               target_columns text[], key text[], partition_by text[], table_options jsonb, own_options jsonb,
               left_out text, shown text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fold CONSTANT boolean := incql_internal.folds_names(options, profile);
    shared CONSTANT jsonb := coalesce(options, '{}') - '{tables,include,exclude}'::text[]
                             - CASE WHEN is_of_databases THEN '{schema_map}' ELSE '{}' END::text[];
    mark CONSTANT text := options ->> 'watermark_column';
    unused jsonb := coalesce(options -> 'tables', '{}');
    unmatched text[] := ARRAY(SELECT jsonb_array_elements_text(nullif(options -> 'include', 'null')));
    is_mark_found boolean := mark IS NULL;
    has_mark boolean;
    label text;
    pair record;
BEGIN
    FOR pair IN
        WITH listed AS (
            SELECT l.*,
                   -- Names that differ only in case within one schema are not folded, nor is one that
                   -- both sides have. Otherwise two pairs could get one name.
                   CASE WHEN fold AND count(*) OVER (PARTITION BY l.side, l.target_schema, folded) = 1
                             AND count(*) OVER (PARTITION BY l.target_schema, l.name) = 1
                        THEN folded ELSE incql_internal.name_as_it_is(l.name) END AS pairing
            FROM jsonb_to_recordset(tables) AS l (side text, source_schema text, target_schema text, name text,
                                                  kind text, columns text[], ancestors text[], key text[]),
                 incql_internal.fold_name(l.name) AS folded
            -- A partition goes the way of its parent, unless include names it and not the parent.
            WHERE NOT EXISTS (SELECT FROM unnest(l.ancestors) AS ancestor
                              WHERE incql_internal.matches_any(ancestor, options -> 'include') IS NOT FALSE
                                 OR incql_internal.matches_any(ancestor, options -> 'exclude'))
        )
        SELECT coalesce(s.source_schema, t.source_schema) COLLATE "C" AS schema,
               coalesce(s.name, t.name) COLLATE "C" AS name, target_schema,
               coalesce(t.name, s.name) AS target_name, coalesce(s.key, t.key) AS key,
               s.kind AS source_kind, t.kind AS target_kind,
               s.columns AS source_columns, t.columns AS target_columns
        FROM (SELECT * FROM listed WHERE side = 'source') s
        FULL JOIN (SELECT * FROM listed WHERE side = 'target') t USING (target_schema, pairing)
        ORDER BY 1, 2
    LOOP
        label := CASE WHEN is_of_databases THEN pair.schema || '.' ELSE '' END || pair.name;
        own_options := unused -> label;
        unused := unused - label;
        unmatched := ARRAY(SELECT pattern FROM unnest(unmatched) AS pattern
                           WHERE NOT incql_internal.matches_pattern(pair.schema || '.' || pair.name, pattern));
        -- Without the quotes, two tables could have one name.
        assertion := set_name || '.' || incql.scope_name(
            CASE WHEN is_of_databases AND pair.schema ~ '[."]' THEN format('%I.%s', pair.schema, pair.name)
                 ELSE label END);
        source_table := incql_internal.name_on_server(pair.schema, pair.name, source_server);
        target_table := incql_internal.name_on_server(pair.target_schema, pair.target_name, target_server);
        source_columns := pair.source_columns;
        target_columns := pair.target_columns;
        shown := array_remove(ARRAY[CASE WHEN pair.source_kind IS NOT NULL THEN source_table END,
                                    CASE WHEN pair.target_kind IS NOT NULL THEN target_table END], NULL);
        left_out := CASE WHEN 'table' IN (pair.source_kind, pair.target_kind) THEN NULL
                         WHEN pair.source_kind = pair.target_kind THEN pair.source_kind
                         WHEN 'unpopulated' IN (pair.source_kind, pair.target_kind) THEN NULL
                         ELSE coalesce(pair.source_kind, pair.target_kind) END;
        IF NOT incql_internal.is_chosen(pair.schema || '.' || pair.name, options) THEN
            left_out := 'not_chosen';
        END IF;
        -- What two databases have under one name is named once, and with neither's server.
        IF left_out IS NOT NULL AND cardinality(shown) = 2
           AND (pair.schema, pair.name) = (pair.target_schema, pair.target_name) THEN
            shown := ARRAY[incql_internal.name_on_server(pair.schema, pair.name, NULL)];
        ELSIF left_out = 'not_chosen' THEN
            shown := shown[:1];
        END IF;

        table_options := shared || coalesce(own_options, '{}');
        key := CASE WHEN table_options ? 'key'
                    THEN ARRAY(SELECT jsonb_array_elements_text(table_options -> 'key'))
                    WHEN (table_options -> 'ignore_columns' ?| pair.key) IS NOT TRUE THEN pair.key END;
        partition_by := ARRAY(SELECT jsonb_array_elements_text(table_options -> 'partition_by'));
        table_options := table_options - 'key' - 'partition_by';
        has_mark := mark IS NOT NULL AND left_out IS NULL AND EXISTS (
            SELECT FROM unnest(source_columns || target_columns) AS c
            WHERE c = mark OR (fold AND incql_internal.fold_name(c) = incql_internal.fold_name(mark)));
        -- A table that the set's watermark does not fit is compared in full.
        IF mark IS NOT NULL AND (has_mark AND cardinality(key) > 0) IS NOT TRUE
           AND (own_options ? 'watermark_column') IS NOT TRUE THEN
            table_options := table_options - 'watermark_column' - 'watermark' - 'incremental';
        END IF;
        is_mark_found := is_mark_found OR has_mark;
        RETURN NEXT;
    END LOOP;

    label := CASE WHEN is_of_databases THEN 'database' ELSE 'schema' END;
    IF NOT is_mark_found THEN
        RAISE EXCEPTION 'column "%" does not exist', mark USING
            ERRCODE = 'undefined_column',
            DETAIL = format('It is named in watermark_column, and is in no table of either %s.', label),
            HINT = 'Give the name as it is stored, without quotes.';
    END IF;
    IF unused <> '{}' THEN
        RAISE EXCEPTION 'table "%" is in neither %', (SELECT min(k) FROM jsonb_object_keys(unused) k), label
        USING
            ERRCODE = 'undefined_table',
            DETAIL = 'It is named in the option tables.',
            HINT = format('Give the name as it is stored in the source, %s the schema.',
                          CASE WHEN is_of_databases THEN 'with' ELSE 'without' END);
    END IF;
    -- A misspelt pattern would leave out what it was meant to include.
    IF cardinality(unmatched) > 0 AND NOT is_rerun THEN
        RAISE EXCEPTION 'no table of either % matches "%"', label, unmatched[1] USING
            ERRCODE = 'undefined_table',
            DETAIL = 'The pattern is in the option include. A partition of an included table does not count.',
            HINT = 'Give the source''s names as they are stored, without quotes.';
    END IF;
END
$$;

-- Declares a set whose members follow the catalogs. Its options may hold SQL, so readers get their hash.
CREATE FUNCTION incql_internal.declare_table_set(
    name text, intent text, sides jsonb, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    whole CONSTANT jsonb := sides || jsonb_build_object('options', lasting, 'profile', profile)
                            || jsonb_strip_nulls(jsonb_build_object('omissions', nullif(omissions, '[]')));
    draft incql.assertions;
BEGIN
    draft.name := name;
    draft.kind := 'set';
    draft.intent := intent;
    draft.members := members;
    draft.definition := whole;
    IF lasting <> '{}' THEN
        draft.definition := whole || jsonb_build_object(
            'options', 'sha256:' || encode(sha256(convert_to(lasting::text, 'UTF8')), 'hex'));
    END IF;
    RETURN incql_internal.revise_assertion(draft, nullif(whole, draft.definition));
END
$$;

CREATE FUNCTION incql_internal.stored_set(name text)
RETURNS TABLE (set_id bigint, members text[], definition jsonb, author text, is_familiar boolean,
               has_options boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.id, a.members, incql_internal.unredacted(a.definition, a.restricted_id),
           incql_internal.chosen_by(a), incql_internal.has_run(a.id), a.restricted_id IS NOT NULL
    FROM incql_internal.find_assertion(name) a WHERE a.kind = 'set';
END;

-- What a run of a database's member is opened with, if the tables could not be listed.
CREATE FUNCTION incql_internal.member_to_fail(name text, OUT assertion_id bigint, OUT profile text, OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT m.id, m.binding INTO assertion_id, binding FROM incql_internal.catalog_member(name) m;
    IF NOT FOUND THEN
        SELECT c.assertion_id, c.profile INTO assertion_id, profile FROM incql_internal.comparison_to_rerun(name) c;
    END IF;
    profile := coalesce(profile, 'exact');
    binding := coalesce(binding, '{}');
END
$$;
