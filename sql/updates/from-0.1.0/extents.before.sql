ALTER TABLE incql.observations ADD extent text;
ALTER TYPE incql_internal.claim ADD ATTRIBUTE extent text;
