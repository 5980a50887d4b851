CREATE FUNCTION incql.events(run bigint, after bigint DEFAULT 0, max_rows bigint DEFAULT NULL)
RETURNS SETOF incql.history LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed bigint;
    horizon bigint;
BEGIN
    PERFORM incql_internal.require(run, 'run');
    IF pg_is_in_recovery()
       OR current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE EXCEPTION 'incql.events() needs READ COMMITTED, on the primary' USING
            ERRCODE = 'IQ060',
            DETAIL = 'Otherwise it cannot tell which earlier ids are yet to appear.',
            HINT = 'Read incql.history instead, once the run has ended.';
    END IF;
    PERFORM incql_internal.require_record('incql.runs', run);
    PERFORM incql_internal.refuse_pruned('run ' || run, max(p.before)) FROM incql.pruned_runs p
    WHERE p.run_id IN (SELECT run UNION ALL SELECT r.id FROM incql.runs r WHERE r.set_run_id = run);
    SELECT coalesce(r.set_run_id, r.id) INTO followed FROM incql.runs r WHERE r.id = run;

    -- Three steps, in this order. Whoever has an id up to the last one took a lock before that.
    -- Either we see the lock, or the transaction has ended by the time we read the rows.
    horizon := pg_sequence_last_value('incql.observations_id_seq');
    -- A lock holds the low 32 bits of its run and of its id, which may be beyond the horizon.
    SELECT horizon - coalesce(max((horizon - l.second_key)::bit(32)::integer)
                              FILTER (WHERE (horizon - l.second_key)::bit(32)::integer > 0), 0)
    INTO horizon FROM incql_internal.locks l
    WHERE l.kind = 'run_writer' AND l.is_here AND l.first_key IN (0, followed & 4294967295)
      AND l.pid IS DISTINCT FROM pg_backend_pid();
    RETURN QUERY
    SELECT h.* FROM (SELECT run AS id UNION ALL SELECT r.id FROM incql.runs r WHERE r.set_run_id = run) part,
         LATERAL (SELECT * FROM incql.history h
                  WHERE h.run_id = part.id AND h.id > coalesce(after, 0) AND h.id <= horizon
                  ORDER BY h.id LIMIT max_rows) h
    ORDER BY h.id LIMIT max_rows;
END
$$;
COMMENT ON FUNCTION incql.events IS
    'A run''s observations after an id, in order. No row with a lower id than these can come later.';
GRANT EXECUTE ON FUNCTION incql.events, incql_internal.require_record TO incql_reader;
