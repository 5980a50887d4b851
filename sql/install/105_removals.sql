-- The records of what has been removed, and retired. 820_retention.sql writes them.

CREATE TABLE incql.removals (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    kind        text NOT NULL,
    assertion   text COLLATE "C",
    before      timestamptz,
    reason      text
);
CALL incql_internal.keep_records('incql.removals');
COMMENT ON TABLE incql.removals IS 'Each call of incql.prune() and incql.erase().';
COMMENT ON COLUMN incql.removals.kind IS 'prune or erase.';

CREATE TABLE incql.removed_records (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    removal_id  bigint NOT NULL,
    first_id    bigint NOT NULL,
    last_id     bigint NOT NULL,
    records     text COLLATE "C" NOT NULL
);
CREATE INDEX ON incql.removed_records (records, first_id);
CALL incql_internal.keep_records('incql.removed_records');
COMMENT ON TABLE incql.removed_records IS 'The ranges of ids that each removal took from a table of records.';

-- The row that accounts for a record being gone. A table's ranges do not overlap.
CREATE FUNCTION incql_internal.removal_of(records text, id bigint) RETURNS SETOF incql.removed_records
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM (SELECT * FROM incql.removed_records r
                   WHERE r.records = removal_of.records AND r.first_id <= removal_of.id
                   ORDER BY r.first_id DESC LIMIT 1) nearest
    WHERE nearest.last_id >= removal_of.id
      AND removal_of.records = ANY (incql_internal.removable_tables());
END;

CREATE TABLE incql.pruned_runs (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by  text NOT NULL DEFAULT incql_internal.caller(),
    removal_id   bigint NOT NULL,
    run_id       bigint NOT NULL,
    before       timestamptz NOT NULL,
    observations bigint NOT NULL,
    assertion    text COLLATE "C" NOT NULL,
    snapshots    text[] NOT NULL,
    result       jsonb NOT NULL
);
CREATE INDEX ON incql.pruned_runs (run_id);
CREATE INDEX ON incql.pruned_runs (assertion, before);
CALL incql_internal.keep_records('incql.pruned_runs');
COMMENT ON TABLE incql.pruned_runs IS 'Each run that has lost observations to incql.prune(), and its result.';
COMMENT ON COLUMN incql.pruned_runs.snapshots IS 'Those that the removed observations named.';
COMMENT ON COLUMN incql.pruned_runs.result IS 'As incql.run_results had it while the run was whole.';

-- The assertion's state is known only from this time on; NULL if nothing was pruned.
CREATE FUNCTION incql_internal.pruned_before(assertion text) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT max(p.before) FROM incql.pruned_runs p WHERE p.assertion = pruned_before.assertion);
GRANT EXECUTE ON FUNCTION incql_internal.pruned_before TO incql_reader;

CREATE FUNCTION incql_internal.refuse_pruned(what text, before timestamptz) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION '% has been pruned', what USING
        ERRCODE = 'IQ002',
        DETAIL = format('Passes from before %s were removed, so the answer could be wrong.', before),
        HINT = 'Ask about a later time. incql.run_results still has each run''s result.';
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.refuse_pruned TO incql_reader;

-- For a projection as of a time, or of a context. One that names no snapshot could be any run's.
CREATE FUNCTION incql_internal.require_unpruned(assertion text, as_of timestamptz, context jsonb)
RETURNS void LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.refuse_pruned(format('that part of the history of "%s"', assertion), (
        SELECT max(p.before) FROM incql.pruned_runs p
        WHERE p.assertion = require_unpruned.assertion
          AND (p.before > as_of OR context IS NOT NULL AND p.snapshots @> array_remove(
                   ARRAY[context ->> 'source_snapshot', context ->> 'target_snapshot'], NULL))));
END;

CREATE FUNCTION incql_internal.is_erased(restricted_id bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN restricted_id IS NOT NULL AND NOT EXISTS (SELECT FROM incql.restricted_details WHERE id = restricted_id);

-- Without its SQL text, a definition or a profile would mean something else.
CREATE FUNCTION incql_internal.require_not_erased(restricted_id bigint, what text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF incql_internal.is_erased(restricted_id) THEN
        RAISE EXCEPTION 'the options of % have been erased', what USING
            ERRCODE = 'IQ002', DETAIL = 'incql.removals says who did that, and why.',
            HINT = 'Give the relations and the options again.';
    END IF;
END
$$;

CREATE TABLE incql.retirements (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    is_retired  boolean NOT NULL,
    assertion   text COLLATE "C" NOT NULL,
    reason      text NOT NULL
);
CREATE INDEX ON incql.retirements (assertion, id);
CALL incql_internal.keep_records('incql.retirements');
COMMENT ON TABLE incql.retirements IS 'When each assertion was retired or reinstated. Its latest row counts.';

CREATE VIEW incql_internal.retired_assertions AS
SELECT r.assertion FROM incql.retirements r
WHERE r.is_retired AND NOT EXISTS (SELECT FROM incql.retirements later
                                   WHERE later.assertion = r.assertion AND later.id > r.id);
