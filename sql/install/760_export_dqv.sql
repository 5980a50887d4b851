-- The current state in the W3C Data Quality Vocabulary, as JSON-LD.

CREATE FUNCTION incql_internal.dqv_context(store uuid) RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('incql', incql_internal.vocabulary_iri(), 'store', incql_internal.store_iri(store))
    || '{"dqv": "http://www.w3.org/ns/dqv#", "dcat": "http://www.w3.org/ns/dcat#",
         "dcterms": "http://purl.org/dc/terms/", "oa": "http://www.w3.org/ns/oa#",
         "prov": "http://www.w3.org/ns/prov#", "skos": "http://www.w3.org/2004/02/skos/core#",
         "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "xsd": "http://www.w3.org/2001/XMLSchema#",
         "dqv:computedOn": {"@type": "@id"}, "dqv:isMeasurementOf": {"@type": "@id"},
         "dqv:inDimension": {"@type": "@id"}, "dqv:expectedDataType": {"@type": "@id"},
         "oa:hasTarget": {"@type": "@id"}, "oa:motivatedBy": {"@type": "@id"},
         "dcterms:isPartOf": {"@type": "@id"},
         "prov:generatedAtTime": {"@type": "xsd:dateTime"}, "incql:expires_at": {"@type": "xsd:dateTime"}}';

CREATE FUNCTION incql_internal.dqv_state_iri(scope text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'store:state_' || left(encode(sha256(convert_to(scope, 'UTF8')), 'hex'), 32);

-- An assertion is a metric, each of its scopes a measurement, and each waiver an annotation.
CREATE FUNCTION incql_internal.dqv_resources(
    request incql_internal.export_request, states incql.projection[])
RETURNS SETOF jsonb LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH subjects AS MATERIALIZED (
        SELECT *, incql_internal.compact_iri('node', node_id) AS iri FROM incql_internal.visible_subjects
        WHERE is_checked AND assertion = ANY (request.names)
    ), metrics AS MATERIALIZED (
        SELECT a.name, a.intent, a.revision, named.datasets, incql_internal.compact_iri(
                   'node', incql_internal.record_node_id('verification_assertion', a.id)) AS iri
        FROM incql_internal.with_members(request.assertion) a
        LEFT JOIN (SELECT assertion, array_agg(iri ORDER BY iri) AS datasets FROM subjects
                   GROUP BY assertion) named ON named.assertion = a.name
    )
    SELECT DISTINCT jsonb_build_object('@id', iri, '@type', 'dcat:Dataset', 'dcterms:title', name)
    FROM subjects
    UNION ALL
    SELECT jsonb_build_object('@id', iri, '@type', 'dqv:Metric', 'skos:prefLabel', name,
                              'skos:definition', intent, 'dqv:expectedDataType', 'xsd:string',
                              'dqv:inDimension', 'incql:verification', 'incql:revision', revision)
    FROM metrics
    UNION ALL
    SELECT jsonb_build_object(
               '@id', incql_internal.dqv_state_iri(s.scope), '@type', 'dqv:QualityMeasurement',
               'dqv:isMeasurementOf', m.iri, 'dqv:value', incql_internal.state_word(s),
               -- A partition's result is not the dataset's.
               'dqv:computedOn', CASE WHEN s.depth = 0 THEN m.datasets END,
               'dcterms:isPartOf', incql_internal.dqv_state_iri(incql.parent_scope(s.scope)),
               'prov:generatedAtTime', request.made_at, 'incql:scope', s.scope,
               'incql:lifecycle', s.lifecycle, 'incql:outcome', s.outcome, 'incql:assurance', s.assurance,
               'incql:assurance_summary', s.assurance_summary, 'incql:covered', s.covered,
               'incql:total', s.total, 'incql:profile', s.profile,
               'incql:diagnostic', jsonb_path_query_array(s.diagnostics, '$[*].code'))
    FROM unnest(states) s JOIN metrics m ON m.name = s.assertion
    UNION ALL
    SELECT jsonb_build_object(
               '@id', incql_internal.compact_iri('node', incql_internal.record_node_id('waiver', w.id)),
               '@type', '["dqv:QualityAnnotation", "incql:waiver"]'::jsonb,
               'oa:motivatedBy', 'dqv:qualityAssessment',
               'oa:hasTarget', incql_internal.dqv_state_iri(s.scope),
               'oa:hasBody', jsonb_build_object('@type', 'oa:TextualBody', 'rdf:value', w.reason),
               'prov:generatedAtTime', w.recorded_at, 'incql:waived_by', w.recorded_by,
               'incql:source', w.waiver_source, 'incql:evidence', w.evidence,
               'incql:expires_at', w.expires_at)
    FROM unnest(states) s JOIN incql.observations w ON w.id = ANY (s.observation_ids)
    WHERE s.own_assurance = 'waived' AND w.assurance = 'waived' AND w.scope = s.scope;
END;

CREATE FUNCTION incql_internal.export_dqv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT incql.projection[] :=
        ARRAY(SELECT s FROM incql_internal.exported_states(request) s LIMIT 400001);
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'A value does not say how it is known; see "incql:assurance_summary".')
        || incql_internal.loss('history_omitted',
                               'Only the current state is given, without runs, snapshots or lineage.');
BEGIN
    PERFORM incql_internal.limit_export(cardinality(states), 400000, 'scopes');
    RETURN (
        SELECT ROW(json_build_object(
                       '@context', incql_internal.dqv_context(request.store),
                       '@graph', json_agg(incql_internal.without_nulls(resource)
                                          ORDER BY resource -> '@type', resource -> 'incql:scope',
                                                   resource -> '@id'))::text,
                   'application/ld+json', loss)::incql.exported
        FROM (SELECT * FROM incql_internal.dqv_resources(request, states)
              UNION ALL
              VALUES (jsonb_build_object('@id', 'incql:verification', '@type', 'dqv:Dimension',
                                         'skos:prefLabel', 'Verification')),
                     (jsonb_build_object('@id', 'store:export', '@type', 'dqv:QualityMetadata',
                                         'prov:generatedAtTime', request.made_at,
                                         'incql:mapping_loss', loss::text))) resources (resource));
END
$$;
