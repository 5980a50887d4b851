/*
 * The reader of a relation that has foreign tables beneath it. It goes through their wrappers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/varlena.h"

#include "common/arrays.h"
#include "common/owner.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/declarations.h"
#include "compare/local_mark.h"
#include "compare/reader_foreign.h"
#include "compare/reader_local.h"
#include "compare/remote_mark.h"
#include "remote/foreign_tables.h"
#include "compare/wrappers.h"

typedef struct ForeignReader
{
	Reader reader;
	List *shards;		  /* OIDs of the partitions, if each can be asked by itself */
	List *connections;	  /* the name of one table on each postgres_fdw server */
	bool lacks_extension; /* found out by trying: keep our functions at home */
	Reader *stream;		  /* gives the same rows over a connection of our own; or NULL */
} ForeignReader;

typedef struct ForeignQuery
{
	Statement statement;
	RowCallback callback;
	void *argument;
	bool gave_rows;
} ForeignQuery;

static bool
may_read_directly(Oid relation)
{
	Oid schema = get_rel_namespace(relation);

	return pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   DatumGetBool(DirectFunctionCall2(has_schema_privilege_id, ObjectIdGetDatum(schema),
											CStringGetTextDatum("USAGE"))) &&
		   check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED;
}

/* postgres_fdw sends no partial aggregate, so each shard is asked by itself, if the caller may. */
static List *
readable_shards(Oid parent)
{
	List *shards = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(parent, AccessShareLock, NULL))
	{
		if (!may_read_directly(lfirst_oid(cell)))
			return NIL;
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			shards = lappend_oid(shards, lfirst_oid(cell));
	}
	return shards;
}

static void
pass_on_row(TupleTableSlot *row, void *argument)
{
	ForeignQuery *query = argument;

	query->gave_rows = true;
	query->callback(row, query->argument);
}

static void
run_query(void *argument)
{
	ForeignQuery *query = argument;

	query_as_caller(query->statement.sql, query->statement.args, pass_on_row, query);
}

static bool
says_extension_is_absent(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA ||
		   error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION;
}

/* A server can be declared to have the extension and not have it. Only trying tells. */
static void
query_with_functions(ForeignReader *foreign, RowSet rows, Statement (*deparse)(const RowSet *),
					 RowCallback callback, void *argument)
{
	ForeignQuery query = {.callback = callback, .argument = argument};

	if (!foreign->lacks_extension)
	{
		query.statement = deparse(&rows);

		ErrorData *error = run_in_subtransaction(run_query, &query);

		if (error == NULL)
			return;
		if (query.gave_rows || !says_extension_is_absent(error))
			ReThrowError(error);
		foreign->lacks_extension = true;
	}
	rows.computes_here = true;
	query.statement = deparse(&rows);
	run_query(&query);
}

static Survey *
survey_relation(ForeignReader *foreign, const RowSet *rows, bool is_foreign)
{
	ReadPoint *point = &foreign->reader.point;
	Survey *survey = NULL;

	query_with_functions(foreign, *rows, deparse_survey, keep_survey, &survey);
	if (!is_foreign)
		point->read_here = true;
	else if (strcmp(survey->origin.process, origin_here().process) != 0)
		point->origins = lappend(point->origins, &survey->origin);
	else
		point->rows_fetched = true;
	return survey;
}

static void
foreign_inspect(Reader *reader, const RowSet *rows, Comparison *comparison)
{
	ForeignReader *foreign = (ForeignReader *) reader;

	foreign->stream = (Reader *) declarations_inspect(comparison, rows->side);
	if (foreign->stream != NULL)
		reader->point = foreign->stream->point;
}

/* Another foreign table might need the same connection. */
static SurveyTask *
foreign_begin_survey(Reader *reader, const RowSet *rows)
{
	Reader *stream = ((ForeignReader *) reader)->stream;
	Reader *other = rows->comparison->sides[rows->side == SOURCE ? TARGET : SOURCE].reader;

	return stream != NULL && reader_is_local(other) ? stream->methods->begin_survey(stream, rows)
													: NULL;
}

static Survey *
foreign_survey(Reader *reader, const RowSet *rows)
{
	ForeignReader *foreign = (ForeignReader *) reader;
	ComparisonMode mode = rows->comparison->mode;
	bool some_lack_extension = foreign->lacks_extension;
	RowSet of_shard = *rows;
	ListCell *cell;

	if (foreign->stream != NULL)
		return foreign->stream->methods->survey(foreign->stream, rows);
	reader->point = (ReadPoint){0};

	/* The other modes need all the rows in one place. */
	if (foreign->shards == NIL || (mode != MODE_BAG && mode != MODE_KEYED && mode != MODE_SET))
		return survey_relation(foreign, rows, true);

	Survey *sum = survey_create();

	foreach(cell, foreign->shards)
	{
		bool is_foreign = get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE;

		foreign->lacks_extension = false;
		of_shard.shard = qualified_name(lfirst_oid(cell));
		survey_add(sum, survey_relation(foreign, &of_shard, is_foreign));
		some_lack_extension |= foreign->lacks_extension;
	}
	foreign->lacks_extension = some_lack_extension;
	return sum;
}

static void
foreign_fetch_rows(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Reader *stream = ((ForeignReader *) reader)->stream;
	RowSet fetched = *rows;

	if (stream != NULL)
	{
		stream->methods->fetch_rows(stream, rows, callback, argument);
		return;
	}
	fetched.computes_here = ((ForeignReader *) reader)->lacks_extension;
	local_fetch_rows(reader, &fetched, callback, argument);
}

static void
foreign_fetch_keys(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Reader *stream = ((ForeignReader *) reader)->stream;

	if (stream != NULL)
		stream->methods->fetch_keys(stream, rows, callback, argument);
	else
		query_with_functions((ForeignReader *) reader, *rows, deparse_keys, callback, argument);
}

/* NULL unless the relation is itself a table of postgres_fdw, and the other server has that. */
static const RealRelation *
relation_there(const Reader *reader)
{
	return is_postgres_fdw_table(reader->relation) ? real_relation(reader->relation, caller_id())
												   : NULL;
}

static Remote *
foreign_connection(Reader *reader, const char **name)
{
	const RealRelation *relation = relation_there(reader);

	if (relation == NULL)
		return NULL;
	*name = relation->name;
	return relation->remote;
}

/* A live comparison always has the stream. */
static void
foreign_renew(Reader *reader)
{
	Reader *stream = ((ForeignReader *) reader)->stream;

	stream->methods->renew(stream);
}

/* Only over our own connection do we know the snapshot under which the rows were read. */
static Jsonb *
foreign_mark(Reader *reader, int64 page_budget)
{
	Jsonb *here = catalog_mark(
		reader->relation,
		"Its rows came through a foreign data wrapper, which does not say what snapshot it read.");
	RemoteReader *stream = (RemoteReader *) ((ForeignReader *) reader)->stream;
	JsonBuilder there = {0};

	if (stream == NULL)
		return here;
	json_begin_object(&there, NULL);
	json_add_jsonb(&there, "remote_layout", remote_table_layout(stream->table));
	json_add_jsonb(&there, "remote_mark", remote_table_mark(stream->table, &reader->point));
	return json_concat(here, json_finish(&there));
}

static RelationChange
foreign_change_since_mark(Reader *reader, const Jsonb *layout, const Jsonb *mark)
{
	RelationChange here = local_change_since_mark(reader, layout, mark);
	JsonbValue *remote_mark = json_get(json_root(mark), "remote_mark");

	if (here.status != RELATION_UNKNOWN || remote_mark == NULL)
		return here;

	const RealRelation *relation = relation_there(reader);
	const RemoteTable *table =
		relation != NULL ? remote_table_find(relation->remote, relation->schema, relation->table)
						 : NULL;

	if (table == NULL)
		return CHANGE_UNKNOWN("The other server cannot be reached, or no longer has the table.");
	return remote_table_change_since_mark(
		table, JsonbValueToJsonb(json_get(json_root(mark), "remote_layout")),
		JsonbValueToJsonb(remote_mark));
}

/* A wrapper may keep the other server's snapshot for all of our transaction. */
static TimestampTz
foreign_moment(Reader *reader, TimestampTz local_moment)
{
	return wrappers_earliest_snapshot();
}

static void
ignore_row(TupleTableSlot *row, void *argument)
{
}

static void
touch_table(void *name)
{
	query_as_caller(psprintf("SELECT FROM %s LIMIT 0", (char *) name), NO_ARGS, ignore_row, NULL);
}

static void
touch_in_sandbox(void *name)
{
	sandbox_run(NIL, touch_table, name);
}

/* Whether the table's connection still refuses to be used after being tried twice. */
static bool
stays_lost(char *table, char *read_through)
{
	ErrorData *error = run_in_subtransaction(touch_in_sandbox, table);

	if (error != NULL && error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
		error = run_in_subtransaction(touch_in_sandbox, table = read_through);
	if (error != NULL)
		error = run_in_subtransaction(touch_in_sandbox, table);
	return error != NULL && error->sqlerrcode == ERRCODE_CONNECTION_EXCEPTION;
}

/*
 * postgres_fdw refuses the commit once it has lost a connection. Older minor releases forget such
 * a connection when it is next used. So if the transaction has written to a foreign table, and its
 * commit must therefore fail, this does not try the connection, and says no.
 */
static bool
foreign_blocks_commit(Reader *reader)
{
	ListCell *cell;

	if (((ForeignReader *) reader)->stream != NULL ||
		rows_bool(query_write("SELECT incql_internal.has_foreign_writes()", NO_ARGS), 0, 0))
		return false;
	foreach(cell, ((ForeignReader *) reader)->connections)
		if (stays_lost(lfirst(cell), reader->name))
			return true;
	return false;
}

static const ReaderMethods foreign_methods = {
	.columns = local_columns,
	.describe = local_describe,
	.inspect = foreign_inspect,
	.survey = foreign_survey,
	.begin_survey = foreign_begin_survey,
	.fetch_rows = foreign_fetch_rows,
	.fetch_keys = foreign_fetch_keys,
	.estimate = local_estimate,
	.layout = local_layout,
	.changed_since = local_changed_since,
	.mark = foreign_mark,
	.change_since_mark = foreign_change_since_mark,
	.renew = foreign_renew,
	.connection = foreign_connection,
	.moment = foreign_moment,
	.blocks_commit = foreign_blocks_commit,
};

static bool
declares_extension(Oid server)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, GetForeignServer(server)->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "extensions") == 0)
			(void) SplitIdentifierString(pstrdup(defGetString(lfirst(cell))), ',', &names);
	return strings_position(names, "pg_incql_evidence") >= 0;
}

Reader *
foreign_reader_open(Oid relation, const List *foreign_tables)
{
	ForeignReader *foreign = palloc0(sizeof(ForeignReader));
	Reader *reader = &foreign->reader;
	List *servers = NIL;
	ListCell *cell;

	/* Until a survey says better, the rows are read as by any query. */
	*reader = (Reader){.methods = &foreign_methods,
					   .name = qualified_name(relation),
					   .relation = relation,
					   .capabilities = READER_HASHES_REMOTELY | READER_TAKES_CONDITIONS,
					   .point = {.read_here = true, .rows_fetched = true}};
	foreach(cell, foreign_tables)
	{
		Oid server = GetForeignTable(lfirst_oid(cell))->serverid;

		if (list_member_oid(servers, server))
			continue;
		servers = lappend_oid(servers, server);
		if (!declares_extension(server))
			reader->capabilities &= ~READER_HASHES_REMOTELY;

		/* Other wrappers translate conditions loosely, and one that lost rows would go unnoticed.
		 */
		if (is_postgres_fdw_server(server))
			foreign->connections = lappend(foreign->connections, qualified_name(lfirst_oid(cell)));
		else if (wrapper_kind(server) != WRAPPER_BYPASSED)
			reader->capabilities &= ~READER_TAKES_CONDITIONS;
	}
	if (get_rel_relkind(relation) == RELKIND_PARTITIONED_TABLE)
		foreign->shards = readable_shards(relation);
	return reader;
}
