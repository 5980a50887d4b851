-- Runs whenever the command opens its store. The functions last for that session.
CREATE EXTENSION IF NOT EXISTS pg_incql_evidence;
ALTER EXTENSION pg_incql_evidence UPDATE;
CREATE EXTENSION IF NOT EXISTS postgres_fdw;

-- Which two servers each name is about.
CREATE TABLE IF NOT EXISTS public.comparisons (name text PRIMARY KEY, source text NOT NULL, target text NOT NULL);

-- What an interrupted command left is of an earlier time, and may lack its passwords now.
SELECT incql.cancel(run_id) FROM incql.run_progress;

CREATE FUNCTION pg_temp.refuse(message text, hint text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '%', message USING ERRCODE = 'invalid_parameter_value', HINT = hint;
END
$$;

-- A server is named after its address, so that its evidence never comes to stand for another's.
CREATE FUNCTION pg_temp.declare_server(
    is_mysql boolean, host text, port text, database text, login text, options jsonb)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    address CONSTANT text := format('%s:%s/%s', host, port, database);
    name CONSTANT text := CASE WHEN octet_length(address) < 64 THEN address
                               ELSE left(regexp_replace(database || '@' || host, '[^ -~]', '_', 'g'), 50)
                                    || '~' || left(md5(address), 12) END;
BEGIN
    options := options || jsonb_build_object('host', host, 'port', port, 'dbname', database);
    EXECUTE format('CREATE SERVER IF NOT EXISTS %I FOREIGN DATA WRAPPER %I', name,
                   CASE WHEN is_mysql THEN 'incql_mysql' ELSE 'postgres_fdw' END);
    EXECUTE (SELECT format('ALTER SERVER %I OPTIONS (%s)', name, string_agg(
                        CASE WHEN wanted.key IS NULL THEN format('DROP %I', option_name)
                             ELSE format('%s %I %L', CASE WHEN option_name IS NULL THEN 'ADD' ELSE 'SET' END,
                                         wanted.key, wanted.value) END, ', '))
             FROM jsonb_each_text(options) wanted
             FULL JOIN pg_options_to_table((SELECT srvoptions FROM pg_foreign_server WHERE srvname = name))
                    ON option_name = wanted.key);
    EXECUTE format('DROP USER MAPPING IF EXISTS FOR CURRENT_USER SERVER %1$I;
                    CREATE USER MAPPING FOR CURRENT_USER SERVER %1$I OPTIONS (user %2$L)', name, login);
    RETURN name;
END
$$;

-- The name that was given, or that the pair had before, or else the first free one of shop, shop-2, ...
CREATE FUNCTION pg_temp.name_comparison(given text, database text, source text, target text)
RETURNS text LANGUAGE sql AS $$
    INSERT INTO public.comparisons
    SELECT coalesce(given,
                    (SELECT min(name) FROM public.comparisons c WHERE (c.source, c.target) = ($3, $4)),
                    (SELECT candidate
                     FROM generate_series(1, (SELECT count(*) + 1 FROM public.comparisons)) n,
                          concat(incql.scope_name(database), '-' || nullif(n, 1)) AS candidate
                     WHERE candidate NOT IN (SELECT name FROM public.comparisons) ORDER BY n LIMIT 1)),
           $3, $4
    ON CONFLICT (name) DO UPDATE SET source = excluded.source, target = excluded.target
    RETURNING name;
$$;

CREATE FUNCTION pg_temp.options_in_file(path text, content bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    options jsonb;
    detail text;
    place text;
BEGIN
    BEGIN
        options := ltrim(convert_from(content, 'UTF8'), U&'\FEFF');
    EXCEPTION
        WHEN character_not_in_repertoire THEN
            PERFORM pg_temp.refuse(format('"%s" is not in UTF-8', path), 'Save it as UTF-8, not as UTF-16 or ANSI.');
        WHEN data_exception THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, place = PG_EXCEPTION_CONTEXT;
            PERFORM pg_temp.refuse(format('"%s" is not valid JSON, in line %s', path, substring(place FROM 'line (\d+)')),
                                   detail);
    END;
    IF jsonb_typeof(options) <> 'object' THEN
        PERFORM pg_temp.refuse(format('"%s" holds no JSON object', path), 'For example: {"exclude": ["audit.*"]}.');
    END IF;
    RETURN options;
END
$$;

CREATE FUNCTION pg_temp.with_flag(options jsonb, flag text, given text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    pair CONSTANT text[] := regexp_match(given, '^([^=]+)=(.*)$');
BEGIN
    IF flag IN ('option', 'schema-map') AND pair IS NULL THEN
        PERFORM pg_temp.refuse(format('--%s needs two parts, with "=" between them', flag), 'See --help.');
    END IF;
    RETURN options || CASE
        WHEN flag IN ('include', 'exclude')
            THEN jsonb_build_object(flag, coalesce(options -> flag, '[]') || to_jsonb(given))
        WHEN flag = 'schema-map' THEN jsonb_build_object(
            'schema_map', coalesce(options -> 'schema_map', '{}') || jsonb_build_object(pair[1], pair[2]))
        WHEN flag = 'no-objects' THEN '{"objects": false}'
        WHEN flag = 'live' THEN '{"live": true}'
        WHEN flag = 'option' THEN jsonb_build_object(
            pair[1], CASE WHEN pair[2] ~ '^([["{].*|true|false|-?\d+(\.\d+)?(e-?\d+)?)$'
                          THEN pair[2]::jsonb ELSE to_jsonb(pair[2]) END)
        ELSE jsonb_build_object(replace(flag, '-', '_'), given) END;
END
$$;

CREATE FUNCTION pg_temp.progress(run bigint) RETURNS text LANGUAGE sql AS $$
    SELECT left(format('%s%%  %s of %s done  %s', round(percent_done), assertions_done, assertions_total,
                       current_assertion), 79)
    FROM incql.run_progress WHERE run_id = run;
$$;

-- Each leaf of a comparison's members, and each parent that has a result of its own, with what stands there.
CREATE FUNCTION pg_temp.findings(name text)
RETURNS TABLE (member text, scope text, outcome text, assurance text, details jsonb, diagnostics jsonb, error text,
               definitions jsonb)
LANGUAGE sql AS $$
    -- An earlier failure outlasts an error, but the command tells of the run that it has just made.
    SELECT member, s.scope, CASE WHEN o.outcome = 'errored' THEN 'errored' ELSE coalesce(s.outcome::text, 'missing') END,
           coalesce(s.own_assurance::text, 'unknown'), o.details, o.diagnostics::jsonb,
           CASE r.kind WHEN 'error' THEN r.content ->> 'message' END,
           CASE r.kind WHEN 'definitions' THEN r.content END
    FROM unnest((SELECT members FROM incql.assertions a WHERE a.name = $1 ORDER BY revision DESC LIMIT 1)) member
    CROSS JOIN incql.project(member) s
    LEFT JOIN LATERAL (SELECT * FROM incql.observations o
                       WHERE o.id = ANY (s.observation_ids) AND o.check_name <> 'population'
                         AND o.assurance <> 'waived'
                       ORDER BY o.outcome = 'passed', o.id DESC LIMIT 1) o ON true
    LEFT JOIN incql.restricted_details r ON r.id = o.restricted_id
    WHERE s.is_leaf OR o.id IS NOT NULL;
$$;

CREATE FUNCTION pg_temp.has_errors(name text) RETURNS boolean LANGUAGE sql AS $$
    SELECT bool_or(outcome IN ('errored', 'missing') AND assurance <> 'waived') FROM pg_temp.findings(name);
$$;

-- What is wrong, without the notes on how the rows were read.
CREATE FUNCTION pg_temp.explanation(diagnostics jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(d ->> 'message', ' ' ORDER BY place)
    FROM jsonb_array_elements(diagnostics) WITH ORDINALITY AS listed (d, place)
    WHERE d ->> 'code' NOT IN ('rows_fetched', 'remote_digest', 'digest_unsalted', 'failure_rechecked',
                               'profile_not_exact', 'live_rechecked', 'target_is_subscribed');
$$;

-- One for each table, whatever its partitions, and one for each sequence or other object.
CREATE FUNCTION pg_temp.entries(name text)
RETURNS TABLE (scope text, is_table boolean, result text, source_rows numeric, target_rows numeric, missing numeric,
               extra numeric, changed numeric, message text)
LANGUAGE sql AS $$
    SELECT CASE WHEN is_table THEN member ELSE f.scope END, is_table,
           (array_agg(result ORDER BY result = 'passed', result = 'waived', result <> 'errored'))[1],
           sum((details ->> 'source_rows')::numeric), sum((details ->> 'target_rows')::numeric),
           sum((details ->> 'missing')::numeric), sum((details ->> 'extra')::numeric),
           sum((details ->> 'changed')::numeric),
           min(coalesce(error, pg_temp.explanation(diagnostics))) FILTER (WHERE result <> 'passed')
    FROM pg_temp.findings(name) f, starts_with(member, name || '.') AS is_table,
         LATERAL (SELECT CASE WHEN assurance = 'waived' THEN 'waived'
                              WHEN outcome = 'passed' AND assurance <> 'verified' THEN assurance
                              WHEN outcome = 'mixed' THEN 'failed' ELSE outcome END) AS r (result)
    GROUP BY 1, 2;
$$;

CREATE FUNCTION pg_temp.results(name text, accept incql.assurance[]) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'name', $1, 'source', c.source, 'target', c.target, 'accepted', incql.passes($1, accept),
        'results', (SELECT jsonb_agg(jsonb_strip_nulls(to_jsonb(e)) ORDER BY e.scope) FROM pg_temp.entries($1) e),
        'diagnostics', (SELECT diagnostics FROM incql.project($1) WHERE depth = 0))
    FROM public.comparisons c WHERE c.name = $1;
$$;

-- How far the result goes, and which flags would get further.
CREATE FUNCTION pg_temp.advice(name text, options jsonb, is_accepted boolean) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    codes CONSTANT jsonb := (SELECT jsonb_path_query_array(diagnostics::jsonb, '$[*].code')
                             FROM incql.project(name) WHERE depth = 0);
    suggested jsonb;
BEGIN
    IF codes ? 'live_rechecked' THEN
        RETURN NEXT 'Live: rows that differed were read again, so rows were equal at different instants.';
    END IF;
    IF is_accepted THEN
        RETURN;
    END IF;
    IF NOT options @> '{"live": true}' AND EXISTS (
        SELECT FROM pg_temp.findings(name) WHERE diagnostics @> '[{"code": "target_is_subscribed"}]')
    THEN
        RETURN NEXT 'A subscription writes into the target. If the source is being written to, add --live.';
    END IF;
    IF pg_temp.has_errors(name) THEN
        -- An execution error's hint only says where its message is kept, and that has been printed.
        RETURN QUERY
        SELECT DISTINCT d ->> 'hint' FROM pg_temp.findings(name) f, jsonb_array_elements(f.diagnostics) d
        WHERE f.outcome = 'errored' AND f.assurance <> 'waived' AND d ->> 'hint' !~ 'restricted_details' ORDER BY 1;
        RETURN;
    END IF;
    -- A suggestion has the preset's options in its place.
    IF NOT options ?| '{preset,zero_dates_as_null}' AND EXISTS (
        SELECT FROM public.comparisons c JOIN pg_foreign_server ON srvname = c.source
        JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw WHERE c.name = advice.name AND fdwname = 'incql_mysql')
    THEN
        RETURN NEXT 'The source is MySQL. To allow for what a migration usually changes, add --preset=mysql.';
        RETURN;
    END IF;
    IF EXISTS (SELECT FROM pg_temp.entries(name) WHERE is_table AND result = 'unsupported') THEN
        BEGIN
            suggested := incql.suggest_options(name);
        EXCEPTION WHEN OTHERS THEN
            -- It asks both servers again, and the verdict stands without it.
            RAISE WARNING 'no options can be suggested: %', SQLERRM;
        END;
    END IF;
    IF suggested <> '{}' THEN
        RETURN NEXT 'To compare what is unsupported, read these options, save them, and give the file to --options:';
        RETURN NEXT '    ' || suggested::text;
    END IF;
END
$$;

-- Another server's names and messages must not steer the terminal.
CREATE FUNCTION pg_temp.printable(line text) RETURNS text LANGUAGE sql AS $$
    SELECT rtrim(regexp_replace(line, '[\x01-\x1f\x7f-\x9f]+', ' ', 'g'));
$$;

CREATE FUNCTION pg_temp.summary(name text, accept incql.assurance[], options jsonb)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    most_shown CONSTANT integer := 20;
    pair CONSTANT public.comparisons := (SELECT c FROM public.comparisons c WHERE c.name = summary.name);
    is_accepted CONSTANT boolean := incql.passes(name, accept);
    advice CONSTANT text[] := ARRAY(SELECT pg_temp.advice(name, options, is_accepted));
BEGIN
    RETURN QUERY
    WITH entries AS MATERIALIZED (
        SELECT *, row_number() OVER (PARTITION BY is_table
                                     ORDER BY result = 'passed', result = 'waived', scope COLLATE "C") AS place
        FROM pg_temp.entries(name)
    ), tables (place, scope, result, source, target, finding) AS (
        SELECT 0, 'table', 'result', 'source rows', 'target rows', 'found'
        UNION ALL
        SELECT place, scope, result, source_rows::text, target_rows::text,
               coalesce(nullif(concat_ws(', ', nullif(missing, 0) || ' missing', nullif(extra, 0) || ' extra',
                                         nullif(changed, 0) || ' changed'), ''), message)
        FROM entries WHERE is_table AND place <= most_shown
    ), lines (part, place, line) AS (
        SELECT 1, place, format('%s  %s  %11s  %11s  %s', rpad(scope, max(length(scope)) OVER ()),
                                rpad(result, max(length(result)) OVER ()), source, target, finding)
        FROM tables
        UNION ALL
        SELECT 2, 3 * place + n, line FROM entries,
               LATERAL (VALUES (0, CASE WHEN place = 1 THEN '' END), (1, scope || '  ' || result),
                               (2, '    ' || message)) AS l (n, line)
        WHERE NOT is_table AND result <> 'passed' AND place <= most_shown AND line IS NOT NULL
        UNION ALL
        SELECT 2 - is_table::integer, 1000, format('and %s more, of which %s did not pass', count(*),
                                                   count(*) FILTER (WHERE result <> 'passed'))
        FROM entries WHERE place > most_shown AND (is_table OR result <> 'passed') GROUP BY is_table
        UNION ALL
        SELECT 3, 0, ''
        UNION ALL
        SELECT 3, 1, d ->> 'message'
        FROM incql.project(name) s, jsonb_array_elements(s.diagnostics) d WHERE s.depth = 0 AND d ? 'message'
        UNION ALL
        SELECT 4, place, line FROM unnest(advice) WITH ORDINALITY AS a (line, place)
        UNION ALL
        SELECT 5, 0, format('%s. Tables: %s. Other objects: %s.',
                            CASE WHEN is_accepted THEN 'Accepted' ELSE 'Not accepted' END,
                            coalesce(string_agg(tally, ', ' ORDER BY result) FILTER (WHERE is_table), 'none'),
                            coalesce(string_agg(tally, ', ' ORDER BY result) FILTER (WHERE NOT is_table), 'none'))
        FROM (SELECT is_table, result, count(*) || ' ' || result AS tally FROM entries GROUP BY 1, 2) tallies
    )
    SELECT pg_temp.printable(replace(replace(line, '@' || quote_ident(pair.source), ' in the source'),
                                     '@' || quote_ident(pair.target), ' in the target'))
    FROM lines ORDER BY part, place, line;
END
$$;

CREATE FUNCTION pg_temp.both_sides(heading text, source jsonb, target jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT pg_temp.printable(line)
    FROM unnest(ARRAY[heading, '    source  ' || source::text, '    target  ' || target::text]) AS line
    WHERE line IS NOT NULL;
$$;

-- Waived or not. Only the tables in which the check has counted differences are read again.
CREATE FUNCTION pg_temp.differences(name text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    differing text;
BEGIN
    FOR differing IN
        SELECT scope FROM pg_temp.entries(name)
        WHERE is_table AND result <> 'errored' AND greatest(missing, extra, changed) > 0 ORDER BY scope COLLATE "C"
    LOOP
        RETURN QUERY
        SELECT pg_temp.both_sides(concat_ws('  ', differing, d.kind, d.row_key), d.source_values, d.target_values)
        FROM incql.differences(differing) d;
    END LOOP;

    -- Of an object that both sides have, only the properties that differ.
    RETURN QUERY
    SELECT pg_temp.both_sides(scope || '  ' || kind, sides[1], sides[2])
    FROM (SELECT f.scope,
                 CASE f.diagnostics -> 0 ->> 'code' WHEN 'object_missing' THEN 'missing'
                                                    WHEN 'object_extra' THEN 'extra' ELSE 'changed' END AS kind,
                 ARRAY(SELECT (SELECT jsonb_object_agg(key, value)
                               FROM jsonb_each(nullif(f.definitions -> side, 'null'))
                               WHERE (f.diagnostics -> 0 -> 'properties' ? key) IS NOT FALSE)
                       FROM unnest('{source,target}'::text[]) AS side) AS sides
          FROM pg_temp.findings(name) f WHERE f.definitions IS NOT NULL ORDER BY f.scope COLLATE "C") objects;
END
$$;

CREATE FUNCTION pg_temp.repair_script(name text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY VALUES ('-- Run this on the target: psql -v ON_ERROR_STOP=1 -f FILE TARGET'),
                        ('SET client_encoding = ''UTF8'';'), ('BEGIN;');
    RETURN QUERY SELECT r.statement FROM incql.repair_sql(name) r ORDER BY r.step;
    RETURN NEXT 'COMMIT;';
END
$$;

-- A large table is reported in parts, each of which is a scope of its own.
CREATE FUNCTION pg_temp.waive(wanted text, reason text, evidence text, expires_at timestamptz)
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT open.scope
    FROM (SELECT f.scope FROM public.comparisons c, pg_temp.findings(c.name) f
          WHERE starts_with(wanted, c.name) AND starts_with(f.scope || '/', wanted || '/')
            AND f.outcome <> 'passed' AND f.assurance <> 'waived' ORDER BY 1 OFFSET 0) open,
         incql.waive(open.scope, reason, evidence, expires_at => expires_at);
    IF NOT FOUND THEN
        PERFORM pg_temp.refuse(format('there is nothing to waive in "%s"', wanted),
                               'Give a scope that did not pass, as "incql compare" prints it.');
    END IF;
END
$$;
