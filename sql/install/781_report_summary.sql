-- A report's first screen: the verdict, what was compared, and what was not.

-- The things that a report counts, each with one mark. A set counts a table once, however many
-- scopes it has. The verdict, the legend and the map all count these, and so they agree.
CREATE FUNCTION incql_internal.report_units(basis incql_internal.report_content)
RETURNS TABLE (noun text, scope text, mark text, state text, units bigint) LANGUAGE sql STABLE AS $$
    WITH parts AS (
        SELECT p.name, p.noun, p.mark, p.kind = 'comparison' AND (basis.assertion).kind = 'set' AS is_whole
        FROM unnest(basis.parts) p
    )
    SELECT 'table', name, mark, m.meaning, 1 FROM parts JOIN incql_internal.map_marks m USING (mark) WHERE is_whole
    UNION ALL
    SELECT p.noun, s.scope, s.mark, coalesce(s.state, 'missing'), s.leaves
    FROM unnest(basis.scopes) s JOIN parts p ON p.name = incql_internal.root_scope(s.scope)
    WHERE s.leaves > 0 AND NOT p.is_whole;
$$;

-- Tables come first, and then the nouns in the order of the alphabet.
CREATE FUNCTION incql_internal.report_tallies(basis incql_internal.report_content)
RETURNS TABLE (place bigint, noun text, rank integer, mark text, meaning text, units numeric, first text)
LANGUAGE sql STABLE AS $$
    SELECT dense_rank() OVER (ORDER BY u.noun <> 'table', u.noun COLLATE "C"), u.noun, m.rank, m.mark, m.meaning,
           u.units, u.first
    FROM (SELECT noun, mark, sum(units) AS units, min(scope COLLATE "C") AS first
          FROM incql_internal.report_units(basis) GROUP BY 1, 2) u
    JOIN incql_internal.map_marks m USING (mark);
$$;

-- kind is closed, qualified or open. An acceptance is qualified by what a signer must not overlook.
CREATE FUNCTION incql_internal.report_verdict(
    basis incql_internal.report_content, OUT kind text, OUT headline text, OUT result text, OUT terms text)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN basis.objections <> '{}' THEN 'closed'
                WHEN waivers > 0 OR doubt IS NOT NULL THEN 'qualified' ELSE 'open' END,
           CASE WHEN basis.objections <> '{}' THEN 'Not accepted'
                ELSE concat('Accepted', ', with ' || incql_internal.counted(nullif(waivers, 0), 'waiver'),
                            ', but ' || doubt) END,
           (SELECT string_agg(tally, ' ' ORDER BY place)
            FROM (SELECT place, format('%s: %s.', incql_internal.counted(sum(units), noun), string_agg(
                             incql_internal.readable_number(units) || ' ' || meaning, ', ' ORDER BY rank))
                  FROM incql_internal.report_tallies(basis) GROUP BY place, noun) tallies (place, tally)),
           concat('To be accepted, every check must ',
                  coalesce(concat_ws(', or ',
                      'pass with evidence that is ' || nullif(array_to_string(array_remove(basis.accept, 'waived'), ' or '), ''),
                      CASE WHEN 'waived' = ANY (basis.accept) THEN 'be waived' END,
                      CASE WHEN basis.accept = '{}' THEN 'have a label from an empty list' END)), '.',
                  CASE WHEN waivers > 0 AND 'waived' <> ALL (basis.accept) THEN ' Waivers are not accepted.' END,
                  ' The evidence may be at most ' || basis.max_age::text || ' old.',
                  ' It must be under the profile ' || basis.profile || '.',
                  ' A check may fail if its severity is '
                  || nullif(array_to_string(basis.ignore_severities, ' or '), '') || '.')
    FROM (SELECT count(*) FROM unnest(basis.scopes) s WHERE s.mark = 'waived') w (waivers),
         (SELECT CASE WHEN 'relation_changed' = ANY (codes) THEN 'a table has changed since'
                      WHEN (SELECT sum(total) FROM unnest(basis.parts)) = 0 THEN 'no rows were checked'
                      WHEN 'filter_left_no_rows' = ANY (codes) THEN 'a filter left no rows'
                      WHEN basis.ignore_severities <> '{}' AND 'failed' IN (SELECT mark FROM unnest(basis.scopes))
                      THEN 'a check of an ignored severity has failed' END
          FROM (SELECT array_agg(DISTINCT code) FROM unnest(basis.notes)) n (codes)) d (doubt);
$$;

-- A table of another server is named "schema.table@server".
CREATE FUNCTION incql_internal.table_and_server(subject text, OUT relation text, OUT server text)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT coalesce(parts[1], subject), (parse_ident(parts[2]))[1]
    FROM regexp_match(subject, '^((?:"[^"]*"|[^"@])+)@((?:"[^"]*")+|[a-z_][a-z0-9_$]*)$') AS parts;
END;

-- "systems" are a side's snapshots' authorities. They were recorded, but a server's address was not.
CREATE FUNCTION incql_internal.readable_place(server text, systems text) RETURNS text LANGUAGE sql STABLE AS $$
    WITH address AS (
        SELECT jsonb_object_agg(option_name, option_value) AS options
        FROM pg_foreign_server s, pg_options_to_table(s.srvoptions) WHERE s.srvname = server
    ), databases AS (
        SELECT DISTINCT parts[1] AS system, parts[2] AS name
        FROM regexp_matches(systems, '(?:^| )postgresql:(\d+)/(.*?(?= postgresql:\d+/|$))', 'g') AS parts
    )
    SELECT coalesce(string_agg(concat(
               'database "' || coalesce(name, options ->> 'dbname') || '" on ',
               CASE WHEN server IS NOT NULL THEN format('server "%s"', server)
                    WHEN system = (SELECT system_identifier::text FROM pg_control_system())
                    THEN concat('this server', ', "' || nullif(current_setting('cluster_name'), '') || '"')
                    ELSE 'another server' END,
               ' (' || nullif(concat_ws(', ', 'now at ' || CASE WHEN NOT starts_with(server, host) THEN
                                                  host || coalesce(':' || (options ->> 'port'), '') END,
                                        'system ' || system), '') || ')'), ' and ' ORDER BY system, name), systems)
    FROM address LEFT JOIN databases ON true, coalesce(options ->> 'host', options ->> 'hostaddr') AS host
    WHERE server IS NOT NULL OR system IS NOT NULL;
$$;

-- A foreign table's rows lie on its server.
CREATE FUNCTION incql_internal.server_of_subject(subject text) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((incql_internal.table_and_server(subject)).server, (
    SELECT s.srvname::text FROM pg_foreign_table f JOIN pg_foreign_server s ON s.oid = f.ftserver
    JOIN pg_class c ON c.oid = f.ftrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE format('%I.%I', n.nspname, c.relname) = subject));

-- side is 1 for the source, and 2 for the target. NULL if nothing here compares two tables.
CREATE FUNCTION incql_internal.readable_side(basis incql_internal.report_content, side integer) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH tables AS (
        SELECT (incql_internal.table_and_server(p.subjects[side])).relation,
               incql_internal.server_of_subject(p.subjects[side]) AS server,
               CASE side WHEN 1 THEN p.source_system ELSE p.target_system END AS system
        FROM unnest(basis.parts) p WHERE p.kind = 'comparison'
    ), places AS (
        SELECT incql_internal.first_and_others(min(relation COLLATE "C"), count(*)) AS relations,
               incql_internal.readable_place(server, string_agg(DISTINCT system, ' ')) AS place
        FROM tables GROUP BY server
    )
    SELECT CASE WHEN definition ? (name || '_server') THEN string_agg(place, '; ' ORDER BY place)
                WHEN (basis.assertion).kind = 'set' AND definition ? name
                THEN format('schema "%s"', definition ->> name) || coalesce(' in ' || string_agg(place, ' and ' ORDER BY place), '')
                ELSE string_agg(relations || coalesce(' in ' || place, ''), '; ' ORDER BY relations) END
    FROM places, LATERAL (VALUES ((basis.assertion).definition, (ARRAY['source', 'target'])[side])) v (definition, name)
    GROUP BY definition, name;
$$;

CREATE FUNCTION incql_internal.readable_differences(missing numeric, extra numeric, changed numeric) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(array_to_string(ARRAY[incql_internal.readable_number(nullif(missing, 0)) || ' missing',
                                    incql_internal.readable_number(nullif(extra, 0)) || ' extra',
                                    incql_internal.readable_number(nullif(changed, 0)) || ' changed'], ', '), '');

CREATE FUNCTION incql_internal.report_facts(basis incql_internal.report_content)
RETURNS TABLE (label text, value text) LANGUAGE sql STABLE AS $$
    SELECT facts.* FROM (
        SELECT min(first_read) AS first_read, max(last_read) AS last_read,
               sum(source_rows) AS source_rows, sum(target_rows) AS target_rows,
               incql_internal.readable_differences(sum(missing), sum(extra), sum(changed)) AS differences,
               sum(covered) FILTER (WHERE source_rows IS NOT NULL) AS compared,
               sum(total) FILTER (WHERE source_rows IS NOT NULL) AS comparable,
               sum(covered) FILTER (WHERE source_rows IS NULL) AS covered,
               CASE WHEN every(total IS NOT NULL) FILTER (WHERE source_rows IS NULL AND covered IS NOT NULL)
                    THEN sum(total) FILTER (WHERE source_rows IS NULL) END AS total,
               string_agg(DISTINCT coalesce(target_system, source_system), ' ')
                   FILTER (WHERE kind IN ('contract', 'constraint', 'proof')) AS systems
        FROM unnest(basis.parts)
    ) p, LATERAL (VALUES
        ('Source', incql_internal.readable_side(basis, 1)),
        ('Target', incql_internal.readable_side(basis, 2)),
        ('Checked', (SELECT string_agg(DISTINCT subject, ', ') FROM unnest(basis.parts) part, unnest(part.subjects) subject
                     WHERE part.kind NOT IN ('comparison', 'sequences', 'objects', 'large_objects'))
                    || coalesce(' in ' || incql_internal.readable_place(NULL, systems), '')),
        ('Claim', (basis.assertion).intent),
        ('Data read', CASE WHEN first_read IS NULL THEN 'never'
                           WHEN date_trunc('second', first_read) = date_trunc('second', last_read)
                           THEN incql_internal.readable_time(first_read)
                           ELSE format('between %s and %s', incql_internal.readable_time(first_read),
                                       incql_internal.readable_time(last_read)) END),
        ('Rows', incql_internal.readable_number(source_rows) || ' in the source, '
                 || incql_internal.readable_number(target_rows) || ' in the target'
                 || CASE WHEN compared < comparable
                         THEN '; only ' || incql_internal.readable_number(compared) || ' were compared' ELSE '' END),
        ('Differences', differences),
        ('Rows checked', incql_internal.readable_number(covered)
                         || coalesce(' of ' || incql_internal.readable_number(nullif(total, covered)), '')),
        ('Report made', incql_internal.readable_time(basis.made_at) || ' by ' || incql_internal.caller())
    ) facts (label, value) WHERE value IS NOT NULL;
$$;

-- A note is an omission unless it is known to be something else, so that none is hidden by mistake.
CREATE FUNCTION incql_internal.note_class(note incql_internal.report_note) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN note.code IN ('remote_digest', 'rows_fetched', 'spans_contexts', 'plan_approved',
                               'precondition_failed', 'compared_as_text', 'profile_not_exact',
                               'digest_unsalted', 'failure_rechecked', 'population_shrank', 'object_renamed',
                               'extension_newer', 'live_aligned') THEN 'method'
            WHEN note.is_finding AND (
                note.code ~ '^(table|sequence|object|large_objects?|row_counts)_(missing|extra|differs?|lags|exhausted)$'
                OR note.code IN ('limit_broken', 'type_mismatch', 'column_missing', 'columns_undescribed'))
            THEN 'finding'
            ELSE 'omission' END;

-- The notes of one class, with each message once. What could void the verdict comes first, and then
-- each code comes once before any comes twice.
CREATE FUNCTION incql_internal.report_notes(basis incql_internal.report_content, class text)
RETURNS TABLE (place bigint, message text, scopes text, code text) LANGUAGE sql STABLE AS $$
    SELECT row_number() OVER (ORDER BY turn, code NOT IN ('relation_changed', 'filter_left_no_rows'), code),
           message, scopes, code
    FROM (SELECT row_number() OVER (PARTITION BY code ORDER BY message COLLATE "C") AS turn, code,
                 coalesce(message, code) AS message,
                 array_to_string((array_agg(incql_internal.first_and_others(n.place, n.places) ORDER BY n.place))[:10], ', ')
                 || CASE WHEN count(*) > 10 THEN format(' and %s more', count(*) - 10) ELSE '' END AS scopes
          FROM unnest(basis.notes) n WHERE incql_internal.note_class(n) = class GROUP BY code, message) notes;
$$;
