/*
 * The statements that read definitions from a catalog. Each runs unchanged on PostgreSQL 12 and
 * later, for any role. A column that only some versions have is read through to_jsonb().
 */
#include "postgres.h"

#include "objects/catalog.h"
#include "objects/queries.h"

/* clang-format off */

/* An owner's own rights do not name the role, so that another owner is one difference, not two. */
#define GRANTS_IN(acl, owner, suffix) \
	"SELECT g.privilege_type || " suffix " || ' TO ' ||" \
	"       CASE g.grantee WHEN 0 THEN 'PUBLIC' WHEN " owner " THEN 'OWNER'" \
	"            ELSE '\"' || pg_get_userbyid(g.grantee) || '\"' END ||" \
	"       CASE WHEN g.is_grantable THEN ' WITH GRANT OPTION' ELSE '' END" \
	" FROM aclexplode(nullif(" acl ", '{}')) g"

#define OWNER(owner) " pg_get_userbyid(" owner ") AS owner"

#define OWNER_AND_GRANTS(owner, acl, type) \
	OWNER(owner) ", ARRAY(" \
	GRANTS_IN("coalesce(" acl ", acldefault(" type ", " owner "))", owner, "''") ") AS grants"

#define COLLATION_NAME(id) "(pg_identify_object('pg_collation'::regclass, nullif(" id ", 0), 0)).identity"

#define SORTED(array) \
	"(SELECT array_agg(item ORDER BY item COLLATE \"C\") FROM unnest(" array ") item)"

#define FIRING(enabled) \
	"CASE " enabled " WHEN 'D' THEN 'never' WHEN 'R' THEN 'on a replica' WHEN 'A' THEN 'always'" \
	" ELSE 'normally' END"

#define OF_RELATIONS \
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
#define IN_BATCH " WHERE c.oid = ANY ($1::text::oid[])"
#define PART_OF_RELATION " n.nspname AS schema, c.relname AS parent,"

/* For a row "o" whose columns begin with the prefix. */
#define IN_USERS_SCHEMA(catalog, prefix) \
	" JOIN pg_namespace n ON n.oid = o." prefix "namespace" \
	" WHERE " IS_USERS_SCHEMA("n.nspname") " AND " IS_IN_NO_EXTENSION(catalog, "o.oid")

/* Such as the constructors and casts that come with a range type. */
#define IS_NO_BYPRODUCT(catalog) \
	"NOT EXISTS (SELECT FROM " DEPENDENCIES_OF("'" catalog "'::regclass", "o.oid") " i WHERE i.deptype = 'i')"

/* A partition is part of the tables above it, and a sequence of the table that owns it. */
static const char list_relations[] =
	"SELECT c.oid AS id, n.nspname AS schema, c.relname AS name,"
	"    CASE WHEN c.relispartition OR c.relkind = 'S' THEN ("
	"        WITH RECURSIVE up (id) AS ("
	"            SELECT c.oid UNION SELECT d.refobjid"
	"            FROM up, LATERAL " DEPENDENCIES_OF("'pg_class'::regclass", "up.id") " d"
	"            WHERE d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i'))"
	"        SELECT jsonb_agg(jsonb_build_object('schema', whole.schema, 'name', whole.name))"
	"        FROM up, LATERAL (SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname"
	"                          FROM pg_class WHERE oid = up.id OFFSET 0) whole (schema, name)"
	"        WHERE up.id <> c.oid) END AS wholes"
	OF_RELATIONS
	" WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm', 'S') AND " IS_USERS_SCHEMA("n.nspname")
	"   AND " IS_IN_NO_EXTENSION("pg_class", "c.oid");

#define RELATION_OWNER_AND_GRANTS \
	OWNER("c.relowner") ", ARRAY(" \
	GRANTS_IN("coalesce(c.relacl, acldefault('r', c.relowner))", "c.relowner", "''") \
	" UNION SELECT granted.* FROM pg_attribute a, LATERAL (" \
	GRANTS_IN("a.attacl", "c.relowner", "' (' || a.attname || ')'") ") granted" \
	" WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS grants"

static const char tables[] =
	"SELECT 'table' AS kind, n.nspname AS schema, c.relname AS name, jsonb_build_object("
	"    'partition key', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END,"
	"    'partition bound', pg_get_expr(c.relpartbound, 0),"
	"    'parents', (SELECT string_agg(i.inhparent::regclass::text, ', ' ORDER BY i.inhseqno)"
	"                FROM pg_inherits i WHERE i.inhrelid = c.oid),"
	"    'replica index', (SELECT pg_get_indexdef(indexrelid) FROM pg_index"
	"                      WHERE indrelid = c.oid AND indisreplident LIMIT 1),"
	"    'type', format_type(nullif(c.reloftype, 0), NULL)) AS sql, jsonb_build_object("
	"    'unlogged', nullif(c.relpersistence = 'u' AND c.relkind = 'r', false),"
	"    'row security', nullif(c.relrowsecurity, false),"
	"    'forced row security', nullif(c.relforcerowsecurity, false),"
	"    'replica identity', CASE WHEN c.relkind <> 'f' THEN CASE c.relreplident"
	"        WHEN 'f' THEN 'full' WHEN 'n' THEN 'nothing' WHEN 'i' THEN 'index' END END,"
	"    'server', s.srvname, 'options', " SORTED("f.ftoptions") ") AS plain,"
	RELATION_OWNER_AND_GRANTS
	OF_RELATIONS
	" LEFT JOIN pg_foreign_table f ON f.ftrelid = c.oid"
	" LEFT JOIN pg_foreign_server s ON s.oid = f.ftserver"
	IN_BATCH " AND c.relkind IN ('r', 'p', 'f')";

static const char views[] =
	"SELECT CASE c.relkind WHEN 'v' THEN 'view' ELSE 'materialized_view' END AS kind,"
	"    n.nspname AS schema, c.relname AS name, jsonb_build_object("
	"    'definition', coalesce(pg_get_viewdef(c.oid), ''),"
	"    'defaults', (SELECT string_agg(quote_ident(a.attname) || ' = ' || pg_get_expr(d.adbin, 0), ', '"
	"                                   ORDER BY a.attnum)"
	"                 FROM pg_attrdef d JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)"
	"                 WHERE d.adrelid = c.oid)) AS sql, jsonb_build_object("
	"    'options', CASE WHEN c.relkind = 'v' THEN " SORTED("c.reloptions") " END,"
	"    'populated', CASE WHEN c.relkind = 'm' THEN c.relispopulated END) AS plain,"
	RELATION_OWNER_AND_GRANTS
	OF_RELATIONS IN_BATCH " AND c.relkind IN ('v', 'm')";

static const char sequences[] =
	"SELECT 'sequence' AS kind, n.nspname AS schema, c.relname AS name, jsonb_build_object("
	"    'type', format_type(s.seqtypid, NULL),"
	"    'owned by', (SELECT format('%s(%I)', a.attrelid::regclass, a.attname)"
	"                 FROM " DEPENDENCIES_OF("'pg_class'::regclass", "c.oid") " d,"
	"                      LATERAL (SELECT * FROM pg_attribute"
	"                               WHERE attrelid = d.refobjid AND attnum = d.refobjsubid OFFSET 0) a"
	"                 WHERE d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i') LIMIT 1)) AS sql,"
	"    jsonb_build_object('increment', s.seqincrement, 'minimum', s.seqmin, 'maximum', s.seqmax,"
	"                       'cycle', nullif(s.seqcycle, false)) AS plain,"
	OWNER_AND_GRANTS("c.relowner", "c.relacl", "'s'")
	OF_RELATIONS " JOIN pg_sequence s ON s.seqrelid = c.oid" IN_BATCH;

/* From 18, NOT NULL is also a row of pg_constraint, and may be NOT VALID. */
static const char columns[] =
	"SELECT 'column' AS kind," PART_OF_RELATION " a.attname AS name, jsonb_build_object("
	"    'type', format_type(a.atttypid, a.atttypmod),"
	"    'collation', " COLLATION_NAME("nullif(a.attcollation, t.typcollation)") ","
	"    CASE a.attgenerated WHEN '' THEN 'default' ELSE 'expression' END,"
	"    pg_get_expr(d.adbin, d.adrelid)) AS sql, jsonb_build_object("
	"    'nullability', CASE WHEN NOT a.attnotnull THEN 'NULL'"
	"        WHEN EXISTS (SELECT FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'n'"
	"                     AND k.conkey[1] = a.attnum AND NOT k.convalidated) THEN 'NOT NULL NOT VALID'"
	"        ELSE 'NOT NULL' END,"
	/* Before 17, a partition's column does not show that its table's is an identity. */
	"    'identity', CASE WHEN NOT c.relispartition THEN"
	"        CASE a.attidentity WHEN 'a' THEN 'always' WHEN 'd' THEN 'by default' END END,"
	"    'generated', CASE a.attgenerated WHEN 's' THEN 'stored' WHEN 'v' THEN 'virtual' END,"
	"    'options', " SORTED("a.attfdwoptions") ") AS plain"
	OF_RELATIONS
	" JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
	" JOIN pg_type t ON t.oid = a.atttypid"
	" LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)"
	IN_BATCH " AND c.relkind IN ('r', 'p', 'f')";

#define CONSTRAINT_DEFINITION \
	"jsonb_build_object('definition'," \
	" coalesce(regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', ''), '')) AS sql"

/*
 * A foreign key has further rows for the partitions at either end, which versions name in their own
 * ways. All that counts of those is whether their triggers fire, as DISABLE TRIGGER ALL stops them.
 */
static const char constraints[] =
	"SELECT 'constraint' AS kind," PART_OF_RELATION " k.conname AS name, " CONSTRAINT_DEFINITION ","
	"    jsonb_build_object("
	"    'valid', k.convalidated AND (k.contype = 'f' OR i.indisvalid IS NOT FALSE),"
	"    'fires', CASE WHEN k.contype = 'f' OR k.condeferrable THEN ("
	"        WITH RECURSIVE family (id) AS ("
	"            SELECT k.oid UNION SELECT d.objid"
	"            FROM family, LATERAL " DEPENDENTS_OF("'pg_constraint'::regclass", "family.id") " d"
	"            WHERE d.classid = 'pg_constraint'::regclass)"
	"        SELECT string_agg(DISTINCT " FIRING("t.tgenabled") ", ', ')"
	"        FROM family, LATERAL (SELECT * FROM pg_trigger WHERE tgconstraint = family.id OFFSET 0) t)"
	"    END) AS plain,"
	"    NOT k.conislocal OR k.conparentid <> 0 AS is_inherited"
	OF_RELATIONS
	" JOIN pg_constraint k ON k.conrelid = c.oid LEFT JOIN pg_index i ON i.indexrelid = k.conindid"
	IN_BATCH " AND (k.contype IN ('c', 'p', 'u', 'x') OR k.contype = 'f' AND k.conparentid = 0)";

static const char indexes[] =
	"SELECT 'index' AS kind," PART_OF_RELATION " x.relname AS name,"
	"    jsonb_build_object('definition', coalesce(pg_get_indexdef(x.oid), '')) AS sql,"
	"    jsonb_build_object('valid', i.indisvalid AND i.indisready) AS plain,"
	"    x.relispartition AS is_inherited"
	OF_RELATIONS " JOIN pg_index i ON i.indrelid = c.oid JOIN pg_class x ON x.oid = i.indexrelid"
	IN_BATCH " AND NOT EXISTS (SELECT FROM pg_constraint k WHERE k.conrelid = c.oid"
	"                          AND k.conindid = x.oid AND k.contype IN ('p', 'u', 'x'))";

/* Before 15, a partition's copy of a trigger is marked as internal. */
static const char triggers[] =
	"SELECT 'trigger' AS kind," PART_OF_RELATION " t.tgname AS name,"
	"    jsonb_build_object('definition', coalesce(pg_get_triggerdef(t.oid), '')) AS sql,"
	"    jsonb_build_object('fires', " FIRING("t.tgenabled") ") AS plain"
	OF_RELATIONS " JOIN pg_trigger t ON t.tgrelid = c.oid"
	" LEFT JOIN pg_constraint k ON k.oid = t.tgconstraint"
	IN_BATCH " AND (k.oid IS NULL OR k.contype = 't')";

static const char policies[] =
	"SELECT 'policy' AS kind," PART_OF_RELATION " p.polname AS name, jsonb_build_object("
	"    'using', pg_get_expr(p.polqual, c.oid),"
	"    'with check', pg_get_expr(p.polwithcheck, c.oid)) AS sql, jsonb_build_object("
	"    'command', CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'"
	"                             WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,"
	"    'permissive', p.polpermissive,"
	"    'roles', " SORTED("ARRAY(SELECT CASE r WHEN 0 THEN 'public' ELSE pg_get_userbyid(r)::text END"
	"                             FROM unnest(p.polroles) r)") ") AS plain"
	OF_RELATIONS " JOIN pg_policy p ON p.polrelid = c.oid" IN_BATCH;

static const char rules_and_statistics[] =
	"SELECT 'rule' AS kind," PART_OF_RELATION " r.rulename AS name,"
	"    jsonb_build_object('definition', coalesce(pg_get_ruledef(r.oid), '')) AS sql,"
	"    jsonb_build_object('fires', " FIRING("r.ev_enabled") ") AS plain"
	OF_RELATIONS " JOIN pg_rewrite r ON r.ev_class = c.oid" IN_BATCH " AND r.ev_type <> '1'"
	" UNION ALL "
	"SELECT 'statistics', n.nspname, c.relname, s.stxname,"
	"    jsonb_build_object('definition', coalesce(pg_get_statisticsobjdef(s.oid), '')), NULL"
	OF_RELATIONS " JOIN pg_statistic_ext s ON s.stxrelid = c.oid" IN_BATCH;

const BatchedQueries relation_queries = {
	list_relations,
	{tables, views, sequences, columns, constraints, indexes, triggers, policies, rules_and_statistics}};

static const char list_routines[] =
	"SELECT o.oid AS id, n.nspname AS schema, o.proname AS name FROM pg_proc o"
	IN_USERS_SCHEMA("pg_proc", "pro") " AND " IS_NO_BYPRODUCT("pg_proc");

/* A body in the standard's syntax, which 14 brought, has no source text. */
static const char routines[] =
	"SELECT 'function' AS kind, n.nspname AS schema, p.proname AS name,"
	"    oidvectortypes(p.proargtypes) AS arguments, jsonb_build_object("
	"    'arguments', pg_get_function_arguments(p.oid), 'result', pg_get_function_result(p.oid),"
	"    'support', nullif(p.prosupport::oid, 0)::regproc::text,"
	"    'body', CASE WHEN p.prosrc = '' AND l.lanname = 'sql' THEN"
	"        substring(pg_get_functiondef(p.oid) FROM '\n((?:BEGIN ATOMIC\n|RETURN ).*)$') END,"
	"    'aggregate', (SELECT concat_ws(', ', a.aggtransfn, format_type(a.aggtranstype, NULL), a.aggfinalfn,"
	"                      a.aggcombinefn, a.aggserialfn, a.aggdeserialfn, a.aggmtransfn, a.aggminvtransfn,"
	"                      format_type(a.aggmtranstype, NULL), a.aggmfinalfn, a.aggsortop::regoperator,"
	"                      a.aggkind, a.aggfinalextra, a.aggmfinalextra, a.aggfinalmodify, a.aggmfinalmodify)"
	"                  FROM pg_aggregate a WHERE a.aggfnoid = p.oid)) AS sql, jsonb_build_object("
	"    'kind', CASE p.prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' WHEN 'w' THEN 'window' END,"
	"    'language', l.lanname, 'library', p.probin,"
	"    'body', CASE WHEN p.prokind <> 'a' THEN nullif(p.prosrc, '') END,"
	"    'initial state', (SELECT ARRAY[a.agginitval, a.aggminitval] FROM pg_aggregate a WHERE a.aggfnoid = p.oid),"
	"    'volatility', CASE p.provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' END,"
	"    'parallel', CASE p.proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END,"
	"    'strict', nullif(p.proisstrict, false), 'security definer', nullif(p.prosecdef, false),"
	"    'leakproof', nullif(p.proleakproof, false), 'settings', " SORTED("p.proconfig") ") AS plain,"
	OWNER_AND_GRANTS("p.proowner", "p.proacl", "'f'")
	" FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang"
	" WHERE p.oid = ANY ($1::text::oid[])";

const BatchedQueries routine_queries = {list_routines, {routines}};

static const char types[] =
	"SELECT CASE o.typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'type' END AS kind,"
	"    n.nspname AS schema, o.typname AS name, o.typtype = 'b' AS is_opaque, jsonb_build_object("
	"    'type', format_type(nullif(o.typbasetype, 0), o.typtypmod),"
	"    'collation', (SELECT " COLLATION_NAME("nullif(o.typcollation, b.typcollation)")
	"                  FROM pg_type b WHERE b.oid = o.typbasetype),"
	"    'default', pg_get_expr(o.typdefaultbin, 0),"
	"    'attributes', (SELECT string_agg(concat_ws(' ', quote_ident(a.attname),"
	"                       format_type(a.atttypid, a.atttypmod),"
	"                       'COLLATE ' || " COLLATION_NAME("nullif(a.attcollation, t.typcollation)") "),"
	"                       ', ' ORDER BY a.attnum)"
	"                   FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid"
	"                   WHERE a.attrelid = o.typrelid AND a.attnum > 0 AND NOT a.attisdropped),"
	"    'range', (SELECT concat_ws(', ', format_type(r.rngsubtype, NULL), " COLLATION_NAME("r.rngcollation") ","
	"                  (pg_identify_object('pg_opclass'::regclass, r.rngsubopc, 0)).identity,"
	"                  r.rngcanonical, r.rngsubdiff)"
	"              FROM pg_range r WHERE r.rngtypid = o.oid)) AS sql, jsonb_build_object("
	"    'nullability', CASE WHEN o.typnotnull THEN 'NOT NULL' END,"
	"    'labels', (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = o.oid)"
	"    ) AS plain," OWNER_AND_GRANTS("o.typowner", "o.typacl", "'T'")
	" FROM pg_type o" IN_USERS_SCHEMA("pg_type", "typ")
	" AND o.typtype IN ('b', 'c', 'd', 'e', 'r') AND " IS_NO_BYPRODUCT("pg_type");

static const char domain_constraints[] =
	"SELECT 'constraint' AS kind, n.nspname AS schema, o.typname AS parent, k.conname AS name, "
	CONSTRAINT_DEFINITION ", jsonb_build_object('valid', k.convalidated) AS plain"
	" FROM pg_constraint k JOIN pg_type o ON o.oid = k.contypid AND k.contype = 'c'"
	IN_USERS_SCHEMA("pg_type", "typ");

static const char operators[] =
	"SELECT 'operator' AS kind, n.nspname AS schema, o.oprname AS name,"
	"    format_type(o.oprleft, NULL) || ', ' || format_type(o.oprright, NULL) AS arguments,"
	"    jsonb_build_object('function', o.oprcode::text, 'commutator', nullif(o.oprcom, 0)::regoperator::text,"
	"        'negator', nullif(o.oprnegate, 0)::regoperator::text,"
	"        'estimators', concat_ws(', ', o.oprrest, o.oprjoin)) AS sql,"
	"    jsonb_build_object('hashes', o.oprcanhash, 'merges', o.oprcanmerge) AS plain," OWNER("o.oprowner")
	" FROM pg_operator o" IN_USERS_SCHEMA("pg_operator", "opr");

/*
 * Systems spell the encoding in a locale's name in several ways, and it says nothing of the order.
 * But C.UTF-8 knows the case of all letters, and C only that of ASCII's.
 */
#define LOCALE(name) "regexp_replace(regexp_replace(" name ", '[.][^@]*', ''), '^POSIX$', 'C')"

/* For a row "j" of pg_collation or pg_database. Their columns have changed in 15, 16 and 17. */
#define LOCALE_PROPERTIES(prefix, provider) \
	"jsonb_build_object(" \
	"'provider', CASE j ->> '" provider "' WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END," \
	"'locale', " LOCALE("coalesce(j ->> '" prefix "locale', j ->> '" prefix "iculocale'," \
	"                             j ->> '" prefix "collate')") "," \
	"'character classes', CASE coalesce(j ->> '" provider "', 'c')" \
	"                     WHEN 'b' THEN CASE WHEN j ->> '" prefix "locale' <> 'C' THEN 'Unicode' END WHEN 'c'" \
	"                     THEN " LOCALE("regexp_replace(j ->> '" prefix "ctype', '^C[.].*', 'Unicode')") " END," \
	"'rules', j -> '" prefix "icurules', 'deterministic', j -> 'collisdeterministic')"

static const char collations[] =
	"SELECT 'collation' AS kind, n.nspname AS schema, o.collname AS name, "
	LOCALE_PROPERTIES("coll", "collprovider") " AS plain," OWNER("o.collowner")
	" FROM pg_collation o CROSS JOIN to_jsonb(o) j" IN_USERS_SCHEMA("pg_collation", "coll");

static const char default_collation[] =
	"SELECT 'collation' AS kind, 'default' AS name, " LOCALE_PROPERTIES("dat", "datlocprovider")
	"    || jsonb_build_object('encoding', pg_encoding_to_char(d.encoding)) AS plain"
	" FROM pg_database d, to_jsonb(d) j WHERE d.datname = current_database()";

static const char text_search[] =
	"SELECT 'text_search_configuration' AS kind, n.nspname AS schema, o.cfgname AS name, jsonb_build_object("
	"    'parser', (pg_identify_object('pg_ts_parser'::regclass, o.cfgparser, 0)).identity,"
	"    'mapping', (SELECT string_agg(m.maptokentype || ' ' || m.mapdict::regdictionary::text, ', '"
	"                                  ORDER BY m.maptokentype, m.mapseqno)"
	"                FROM pg_ts_config_map m WHERE m.mapcfg = o.oid)) AS sql," OWNER("o.cfgowner")
	" FROM pg_ts_config o" IN_USERS_SCHEMA("pg_ts_config", "cfg")
	" UNION ALL "
	"SELECT 'text_search_dictionary', n.nspname, o.dictname, jsonb_build_object("
	"    'template', (pg_identify_object('pg_ts_template'::regclass, o.dicttemplate, 0)).identity,"
	"    'options', o.dictinitoption)," OWNER("o.dictowner")
	" FROM pg_ts_dict o" IN_USERS_SCHEMA("pg_ts_dict", "dict");

#define BY_NAME_ALONE(kind, catalog, prefix) \
	"SELECT DISTINCT '" kind "' AS kind, n.nspname AS schema, o." prefix "name AS name, true AS is_opaque" \
	" FROM " catalog " o" IN_USERS_SCHEMA(catalog, prefix)

static const char opaque_objects[] =
	BY_NAME_ALONE("operator_class", "pg_opclass", "opc") " UNION ALL "
	BY_NAME_ALONE("operator_family", "pg_opfamily", "opf") " UNION ALL "
	BY_NAME_ALONE("conversion", "pg_conversion", "con") " UNION ALL "
	BY_NAME_ALONE("text_search_parser", "pg_ts_parser", "prs") " UNION ALL "
	BY_NAME_ALONE("text_search_template", "pg_ts_template", "tmpl");

#define DEFAULT_GRANTS(schema) \
	"SELECT granted.* FROM pg_default_acl d, LATERAL (" \
	GRANTS_IN("d.defaclacl", "d.defaclrole", \
			  "' ON NEW ' || CASE d.defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES'" \
			  " WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'" \
			  " ELSE 'LARGE OBJECTS' END || ' OF \"' || pg_get_userbyid(d.defaclrole) || '\"'") \
	") granted WHERE d.defaclnamespace IN (0, " schema ")"

static const char schemas[] =
	"SELECT 'schema' AS kind, n.nspname AS schema, '' AS name," OWNER("n.nspowner") ", ARRAY("
	GRANTS_IN("coalesce(n.nspacl, acldefault('n', n.nspowner))", "n.nspowner", "''")
	" UNION " DEFAULT_GRANTS("n.oid") ") AS grants"
	" FROM pg_namespace n"
	" WHERE " IS_USERS_SCHEMA("n.nspname") " AND " IS_IN_NO_EXTENSION("pg_namespace", "n.oid");

static const char extensions[] =
	"SELECT 'extension' AS kind, o.extname AS name,"
	"    jsonb_build_object('version', o.extversion, 'schema', n.nspname) AS plain"
	" FROM pg_extension o JOIN pg_namespace n ON n.oid = o.extnamespace"
	" WHERE o.extname <> 'pg_incql_evidence'";

/* OIDs below 16384 are those of what initdb has made. */
#define IS_USERS_OWN(catalog) "o.oid >= 16384 AND " IS_IN_NO_EXTENSION(catalog, "o.oid")

static const char casts[] =
	"SELECT 'cast' AS kind, '' AS name,"
	"    format_type(o.castsource, NULL) || ' AS ' || format_type(o.casttarget, NULL) AS arguments,"
	"    jsonb_build_object('function', nullif(o.castfunc, 0)::regprocedure::text) AS sql,"
	"    jsonb_build_object("
	"    'context', CASE o.castcontext WHEN 'i' THEN 'implicit' WHEN 'a' THEN 'assignment' END,"
	"    'method', CASE o.castmethod WHEN 'i' THEN 'inout' WHEN 'b' THEN 'binary' END) AS plain"
	" FROM pg_cast o WHERE " IS_USERS_OWN("pg_cast") " AND " IS_NO_BYPRODUCT("pg_cast");

static const char event_triggers[] =
	"SELECT 'event_trigger' AS kind, o.evtname AS name,"
	"    jsonb_build_object('function', o.evtfoid::regprocedure::text) AS sql, jsonb_build_object("
	"    'event', o.evtevent, 'tags', " SORTED("o.evttags") ", 'fires', " FIRING("o.evtenabled") ") AS plain,"
	OWNER("o.evtowner")
	" FROM pg_event_trigger o WHERE " IS_USERS_OWN("pg_event_trigger");

const char *const other_queries[] = {
	types, domain_constraints, operators, collations, default_collation, text_search, opaque_objects,
	schemas, extensions, casts, event_triggers, NULL};

const char *const contents_queries[] = {
	list_relations, list_routines, types,
	"SELECT n.nspname AS schema, c.relname AS name" OF_RELATIONS " WHERE " IS_DUMPED_FOR_EXTENSION("c.oid"),
	NULL};

#define NAMES_IN(catalog, prefix) \
	"SELECT tableoid, oid, " prefix "namespace, " prefix "name FROM " catalog

const char *const extension_members_query =
	"SELECT DISTINCT x.extname AS extension, n.nspname AS schema, o.name FROM ("
	NAMES_IN("pg_class", "rel") " UNION ALL " NAMES_IN("pg_type", "typ") " UNION ALL "
	NAMES_IN("pg_proc", "pro") " UNION ALL " NAMES_IN("pg_operator", "opr") " UNION ALL "
	NAMES_IN("pg_opclass", "opc") " UNION ALL " NAMES_IN("pg_collation", "coll") " UNION ALL "
	NAMES_IN("pg_ts_config", "cfg") " UNION ALL " NAMES_IN("pg_ts_dict", "dict") " UNION ALL "
	NAMES_IN("pg_ts_template", "tmpl") ") o (catalog, id, namespace, name)"
	" JOIN pg_depend d ON (d.classid, d.objid) = (o.catalog, o.id) AND d.deptype = 'e'"
	" JOIN pg_extension x ON x.oid = d.refobjid JOIN pg_namespace n ON n.oid = o.namespace"
	" WHERE " IS_USERS_SCHEMA("n.nspname");

#define UNCOMPARED(kind, catalog, name) \
	"SELECT '" kind "' AS kind, (" name ")::text AS name FROM " catalog " o WHERE " IS_USERS_OWN(catalog)

/* The catalog does not say whether the extension's script has made it, or a user has since. */
#define ON_EXTENSIONS_TABLE(kind, catalog, name, table) \
	"SELECT '" kind "', o." table "::regclass::text || '.' || o." name " FROM " catalog " o" \
	" JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_class'::regclass, o." table ", 'e')" \
	" JOIN pg_extension x ON x.oid = d.refobjid WHERE x.extname <> 'pg_incql_evidence'"

const char *const uncompared_query =
	UNCOMPARED("publication", "pg_publication", "o.pubname") " UNION ALL "
	UNCOMPARED("server", "pg_foreign_server", "o.srvname") " UNION ALL "
	UNCOMPARED("foreign data wrapper", "pg_foreign_data_wrapper", "o.fdwname") " UNION ALL "
	UNCOMPARED("language", "pg_language", "o.lanname") " UNION ALL "
	UNCOMPARED("access method", "pg_am", "o.amname") " UNION ALL "
	UNCOMPARED("transform", "pg_transform", "format_type(o.trftype, NULL)") " UNION ALL "
	ON_EXTENSIONS_TABLE("policy", "pg_policy", "polname", "polrelid") " UNION ALL "
	ON_EXTENSIONS_TABLE("trigger", "pg_trigger", "tgname", "tgrelid") " AND NOT o.tgisinternal UNION ALL "
	UNCOMPARED("function", "pg_proc", "'pg_catalog.' || o.proname")
	" AND o.pronamespace = 'pg_catalog'::regnamespace UNION ALL "
	"SELECT DISTINCT 'security labels of', provider FROM pg_seclabel UNION ALL "
	"SELECT 'grants on', 'the database' FROM pg_database"
	" WHERE datname = current_database() AND datacl IS NOT NULL UNION ALL "
	"SELECT 'subscription', s.subname::text FROM pg_subscription s JOIN pg_database d ON d.oid = s.subdbid"
	" WHERE d.datname = current_database() UNION ALL "
	"SELECT DISTINCT 'setting', split_part(unnest(s.setconfig), '=', 1) FROM pg_db_role_setting s"
	" JOIN pg_database d ON d.oid = s.setdatabase WHERE d.datname = current_database()";

/* clang-format on */
