-- What exports and reports both say of an assertion's state.
--
-- In these scripts, SQL functions that take a record's row apart have quoted bodies. A parsed body
-- would stop an update script from adding a column with a default to that table.

-- The assertion and, if it is a set, its members. With no name, every assertion.
CREATE FUNCTION incql_internal.with_members(assertion text) RETURNS SETOF incql.assertions
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.*
    FROM (SELECT DISTINCT unnest(named.name || named.members) AS name
          FROM incql_internal.named_or_all(assertion) AS given,
               incql_internal.find_assertion(given) named) names,
         incql_internal.find_assertion(names.name) a
    ORDER BY a.name;
END;

-- One word for a row. It is "passed" only where no waiver is involved.
CREATE FUNCTION incql_internal.state_word(state incql.projection) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN state.is_leaf AND state.own_assurance = 'waived' THEN 'waived'
            WHEN state.outcome = 'passed' AND (state.waived_leaves > 0 OR state.own_assurance = 'waived')
            THEN 'waived'
            WHEN state.evidence = 'missing' AND coalesce(state.outcome, 'undetermined') = 'undetermined'
            THEN 'missing'
            ELSE state.outcome::text END;

-- The children that a parent's run declared and never reported. They have no rows of their own.
CREATE FUNCTION incql_internal.unseen_children(states incql.projection[])
RETURNS TABLE (scope text, children bigint) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT scope, sum(missing)::bigint
    FROM (SELECT s.scope, s.missing_leaves FROM unnest(states) s
          WHERE NOT s.is_leaf AND s.missing_leaves > 0
          UNION ALL
          SELECT incql.parent_scope(s.scope), -s.missing_leaves FROM unnest(states) s
          WHERE s.depth > 0 AND s.missing_leaves > 0) counts (scope, missing)
    GROUP BY scope HAVING sum(missing) > 0;
END;

CREATE FUNCTION incql_internal.extension_version() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT extversion FROM pg_extension WHERE extname = 'pg_incql_evidence');
