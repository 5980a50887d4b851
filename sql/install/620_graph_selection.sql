-- Which evidence a projection of the graph reads. NULL in any member, or in all, leaves nothing out.
CREATE TYPE incql_internal.selection AS (
    as_of timestamptz, during tstzrange, snapshot text, watermark timestamptz, include text[]);

-- A fact with no event time, such as a view's definition, lies in every window.
CREATE FUNCTION incql_internal.selects(
    s incql_internal.selection, family text, recorded_at timestamptz, event_time timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (recorded_at <= s.as_of) IS NOT FALSE AND (event_time <@ s.during) IS NOT FALSE
   AND (family = ANY (s.include)) IS NOT FALSE;

CREATE FUNCTION incql_internal.has_ended(s incql_internal.selection, ended_at timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ended_at <= coalesce(s.as_of, 'infinity')) IS TRUE;

CREATE FUNCTION incql_internal.state_time(s incql_internal.selection) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN least(s.as_of, upper(s.during));

-- A snapshot's name selects the target's side, unless the assertion knows it only as a source.
CREATE FUNCTION incql_internal.state_context(s incql_internal.selection, assertion_id bigint)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(jsonb_strip_nulls(jsonb_build_object(
    'watermark', s.watermark,
    CASE WHEN s.snapshot IS NULL OR EXISTS (
        SELECT FROM incql.observations o
        WHERE o.assertion_id = state_context.assertion_id AND o.target_snapshot = s.snapshot
          AND (o.recorded_at <= s.as_of) IS NOT FALSE)
    THEN 'target_snapshot' ELSE 'source_snapshot' END, s.snapshot)), '{}');

CREATE FUNCTION incql_internal.observed_during(s incql_internal.selection, assertion_id bigint)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN s.during IS NULL OR EXISTS (
    SELECT FROM incql.observations o
    WHERE o.assertion_id = observed_during.assertion_id
      AND incql_internal.selects(s, NULL, o.recorded_at, o.event_time));

CREATE FUNCTION incql_internal.root_state(assertion text, as_of timestamptz, context jsonb)
RETURNS incql.projection LANGUAGE c STABLE COST 50 AS 'MODULE_PATHNAME', 'incql_root_state';

-- The state, with a diagnostic if one of its relations has since been dropped, replaced or redefined.
CREATE FUNCTION incql_internal.with_relation_change(state incql.projection, s incql_internal.selection)
RETURNS incql.projection LANGUAGE plpgsql STABLE COST 50 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state.assertion IS NOT NULL THEN
        state.diagnostics := state.diagnostics
            || incql_internal.relation_change_diagnostics(state.assertion, incql_internal.state_time(s));
    END IF;
    RETURN state;
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.with_relation_change TO incql_reader;

GRANT EXECUTE ON FUNCTION incql_internal.state_context, incql_internal.observed_during,
    incql_internal.root_state TO incql_reader;
