-- An observation that has passed its checks, less what the table stamps on it.
CREATE TYPE incql_internal.claim AS (
    run_id bigint, assertion_id bigint, event_time timestamptz, profile_version integer,
    lifecycle incql.lifecycle, outcome incql.outcome, assurance incql.assurance,
    finality incql.finality, scope text, check_name text, profile text, source_snapshot text,
    target_snapshot text, watermark timestamptz, stream_position bigint, expected_children bigint,
    covered bigint, total bigint, supersedes bigint, fingerprint text, diagnostics jsonb,
    recorded_by text, origin text, basis text, evidence text[], digest_algorithm text,
    source_commitment text, target_commitment text, details jsonb, sample_reference text,
    quality_observation_id bigint, execution_id bigint, idempotency_key text, restricted_id bigint,
    extent text
);

-- The stored observations that have these claims' keys. A retry's times may differ.
CREATE FUNCTION incql_internal.retried_claims(claims incql_internal.claim[])
RETURNS TABLE (id bigint, idempotency_key text, is_same boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.id, c.idempotency_key,
           (o.scope, o.check_name, o.lifecycle, o.outcome, o.assurance, o.finality,
            o.expected_children, o.covered, o.total, o.watermark, o.stream_position, o.supersedes,
            o.fingerprint, o.source_snapshot, o.target_snapshot) IS NOT DISTINCT FROM
           (c.scope, c.check_name, c.lifecycle, c.outcome, c.assurance, c.finality,
            c.expected_children, c.covered, c.total, c.watermark, c.stream_position, c.supersedes,
            c.fingerprint, c.source_snapshot, c.target_snapshot)
    FROM unnest(claims) c,
         LATERAL (SELECT * FROM incql.observations o
                  WHERE o.run_id = c.run_id AND o.idempotency_key = c.idempotency_key OFFSET 0) o;
END;

CREATE FUNCTION incql_internal.require_triggers() RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_require_triggers';
GRANT EXECUTE ON FUNCTION incql_internal.require_triggers TO incql_writer;

-- Its check is all that runs when a session has turned triggers off.
CREATE DOMAIN incql_internal.intake_run AS bigint CHECK (incql_internal.require_triggers());

-- The columns are the arguments of incql.observe(), in their order.
CREATE VIEW incql.intake AS
SELECT NULL::incql_internal.intake_run AS run, NULL::text AS scope, NULL::incql.lifecycle AS lifecycle,
       NULL::incql.outcome AS outcome, NULL::incql.assurance AS assurance, NULL::text AS check_name,
       NULL::text AS basis, NULL::bigint AS expected_children, NULL::bigint AS covered,
       NULL::bigint AS total, NULL::timestamptz AS watermark, NULL::timestamptz AS event_time,
       NULL::incql.finality AS finality, NULL::bigint AS supersedes, NULL::text AS fingerprint,
       NULL::text AS idempotency_key, NULL::bigint AS stream_position, NULL::text AS source_snapshot,
       NULL::text AS target_snapshot, NULL::text AS source_commitment, NULL::text AS target_commitment,
       NULL::text AS digest_algorithm, NULL::text[] AS evidence, NULL::jsonb AS diagnostics,
       NULL::jsonb AS details, NULL::text AS sample_reference, NULL::bigint AS quality_observation,
       NULL::bigint AS execution
WHERE false;
COMMENT ON VIEW incql.intake IS
    'INSERT or COPY here to report many observations. Each row is a call of incql.observe().';
GRANT SELECT ON incql.intake TO incql_reader;
GRANT INSERT ON incql.intake TO incql_writer;

CREATE FUNCTION incql_internal.take_in() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_take_in';
CREATE TRIGGER check_row INSTEAD OF INSERT ON incql.intake
    FOR EACH ROW EXECUTE FUNCTION incql_internal.take_in();
CREATE TRIGGER store_rest AFTER INSERT ON incql.intake
    FOR EACH STATEMENT EXECUTE FUNCTION incql_internal.take_in();
