-- The five label types differ only in their words, so one template makes them all.
DO $do$
DECLARE
    label record;
BEGIN
    FOR label IN SELECT * FROM (VALUES
        ('lifecycle', 'How far a check has got: pending, running, blocked, complete or superseded.'),
        ('outcome', 'What a check found: passed, failed, mixed, errored, skipped, unsupported or '
                    'undetermined.'),
        ('assurance', 'How a result is known: proven, verified, attested, sampled, waived or '
                      'unknown. These have no order of strength.'),
        ('finality', 'Whether an observation is provisional, final or revoked.'),
        ('capture_basis', 'How a snapshot or commitment reference was obtained.')
    ) AS labels (name, description)
    LOOP
        EXECUTE format($template$
            CREATE TYPE incql.%1$s;
            CREATE FUNCTION incql_internal.%1$s_in(cstring) RETURNS incql.%1$s %3$s, 'incql_%1$s_in';
            CREATE FUNCTION incql_internal.%1$s_recv(internal) RETURNS incql.%1$s
                %3$s, 'incql_%1$s_recv';
            CREATE FUNCTION incql_internal.label_out(incql.%1$s) RETURNS cstring
                %3$s, 'incql_label_out';
            CREATE FUNCTION incql_internal.label_send(incql.%1$s) RETURNS bytea
                %3$s, 'incql_label_text';
            CREATE TYPE incql.%1$s (
                INPUT = incql_internal.%1$s_in, OUTPUT = incql_internal.label_out,
                RECEIVE = incql_internal.%1$s_recv, SEND = incql_internal.label_send,
                INTERNALLENGTH = 1, PASSEDBYVALUE, ALIGNMENT = char);
            COMMENT ON TYPE incql.%1$s IS %2$L;

            -- Text turns into a label by itself, for drivers that send varchar parameters.
            -- The other way it does not, or text's >= and max() would apply to labels.
            CREATE FUNCTION incql_internal.%1$s_from_text(text) RETURNS incql.%1$s
                %3$s, 'incql_%1$s_from_text';
            CREATE FUNCTION incql_internal.label_text(incql.%1$s) RETURNS text
                %3$s, 'incql_label_text';
            CREATE CAST (text AS incql.%1$s)
                WITH FUNCTION incql_internal.%1$s_from_text(text) AS IMPLICIT;
            CREATE CAST (varchar AS incql.%1$s)
                WITH FUNCTION incql_internal.%1$s_from_text(text) AS IMPLICIT;
            CREATE CAST (incql.%1$s AS text)
                WITH FUNCTION incql_internal.label_text(incql.%1$s) AS ASSIGNMENT;

            CREATE FUNCTION incql_internal.label_eq(%4$s) RETURNS boolean
                LEAKPROOF %3$s, 'incql_label_eq';
            CREATE FUNCTION incql_internal.label_ne(%4$s) RETURNS boolean
                LEAKPROOF %3$s, 'incql_label_ne';
            CREATE FUNCTION incql_internal.label_lt(%4$s) RETURNS boolean %3$s, 'incql_label_lt';
            CREATE FUNCTION incql_internal.label_le(%4$s) RETURNS boolean %3$s, 'incql_label_le';
            CREATE FUNCTION incql_internal.label_gt(%4$s) RETURNS boolean %3$s, 'incql_label_gt';
            CREATE FUNCTION incql_internal.label_ge(%4$s) RETURNS boolean %3$s, 'incql_label_ge';
            CREATE FUNCTION incql_internal.label_cmp(%4$s) RETURNS integer %3$s, 'incql_label_cmp';
            CREATE FUNCTION incql_internal.label_hash(incql.%1$s) RETURNS integer
                %3$s, 'incql_label_hash';

            -- In pg_catalog, so that they are found whatever the search_path.
            CREATE OPERATOR pg_catalog.<> (%5$s, FUNCTION = incql_internal.label_ne,
                COMMUTATOR = OPERATOR(pg_catalog.<>), RESTRICT = neqsel, JOIN = neqjoinsel);
            CREATE OPERATOR pg_catalog.= (%5$s, FUNCTION = incql_internal.label_eq,
                COMMUTATOR = OPERATOR(pg_catalog.=), NEGATOR = OPERATOR(pg_catalog.<>),
                RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES);

            -- Alphabetical order, under names that nobody takes for strength.
            CREATE OPERATOR incql_internal.#<# (%5$s, FUNCTION = incql_internal.label_lt);
            CREATE OPERATOR incql_internal.#<=# (%5$s, FUNCTION = incql_internal.label_le);
            CREATE OPERATOR incql_internal.#>=# (%5$s, FUNCTION = incql_internal.label_ge);
            CREATE OPERATOR incql_internal.#># (%5$s, FUNCTION = incql_internal.label_gt);
            CREATE OPERATOR CLASS incql_internal.%1$s_ops DEFAULT FOR TYPE incql.%1$s USING btree AS
                OPERATOR 1 incql_internal.#<#, OPERATOR 2 incql_internal.#<=#,
                OPERATOR 3 pg_catalog.=,
                OPERATOR 4 incql_internal.#>=#, OPERATOR 5 incql_internal.#>#,
                FUNCTION 1 incql_internal.label_cmp(%4$s), FUNCTION 4 pg_catalog.btequalimage(oid);
            CREATE OPERATOR CLASS incql_internal.%1$s_ops DEFAULT FOR TYPE incql.%1$s USING hash AS
                OPERATOR 1 pg_catalog.=, FUNCTION 1 incql_internal.label_hash(incql.%1$s);
        $template$,
        label.name, label.description,
        $$LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME'$$,
        format('incql.%1$s, incql.%1$s', label.name),
        format('LEFTARG = incql.%1$s, RIGHTARG = incql.%1$s', label.name));
    END LOOP;
END
$do$;
