/*
 * What a writer needs to know of a run.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/errors.h"
#include "common/intern.h"
#include "common/owner.h"
#include "store/run.h"
#include "store/transaction.h"
#include "types/scope.h"

#define MOST_SEEN 256

typedef struct Seen
{
	InternTable *names; /* made on demand */
	int count;
	uint64 epoch; /* a rollback may have undone what was recorded */
} Seen;

static const char *const select_run =
	"SELECT r.assertion_id, a.name, a.kind = 'set', cardinality(a.subjects) = 1 AND a.inputs = "
	"'{}',"
	" r.recorded_by, r.origin, EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id),"
	" r.profile, r.profile_version::bigint, r.adapter, r.digest_algorithm, r.source_snapshot,"
	" r.target_snapshot, r.source_commitment, r.target_commitment, r.watermark, r.stream_position,"
	" r.set_run_id FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id WHERE r.id = "
	"$1";

static const char *const select_member_run =
	"SELECT r.id FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id"
	" WHERE r.set_run_id = $1 AND a.name = $2";

static const char *const select_ended =
	"SELECT run_id FROM incql.run_endings WHERE run_id = ANY ($1)";

static Arg
column_arg(const Rows *rows, int column, Oid type)
{
	Arg arg = {.type = type};

	arg.value = rows_datum(rows, 0, column, &arg.isnull);
	return arg;
}

Run *
run_load(int64 id)
{
	Rows *rows = query_write(select_run, ARGS(arg_int8(id)));
	Run *run = palloc(sizeof(Run));

	if (rows->count == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("run %lld does not exist", (long long) id),
				errdetail("It was never started, or its transaction has not committed."),
				errhint("Use the id that incql.start_run() returned."));

	*run = (Run){.id = id,
				 .set_run_id = rows_int8(rows, 0, 17),
				 .seen = palloc0(sizeof(Seen)),
				 .last_capture = palloc0(sizeof(LastCapture)),
				 .assertion_id = rows_int8(rows, 0, 0),
				 .assertion = rows_text(rows, 0, 1),
				 .is_set = rows_bool(rows, 0, 2),
				 .has_one_subject = rows_bool(rows, 0, 3),
				 .owner = rows_text(rows, 0, 4),
				 .origin = rows_text(rows, 0, 5),
				 .has_ended = rows_bool(rows, 0, 6),
				 .profile = rows_text(rows, 0, 7),
				 .profile_version = rows_int8(rows, 0, 8),
				 .adapter = rows_text(rows, 0, 9),
				 .digest_algorithm = rows_text(rows, 0, 10),
				 .source_snapshot = rows_text(rows, 0, 11),
				 .target_snapshot = rows_text(rows, 0, 12),
				 .source_commitment = rows_text(rows, 0, 13),
				 .target_commitment = rows_text(rows, 0, 14),
				 .watermark = column_arg(rows, 15, TIMESTAMPTZOID),
				 .stream_position = column_arg(rows, 16, INT8OID)};
	return run;
}

Run *
run_for_scope(Run *run, const char *scope)
{
	char *root = pnstrdup(scope, scope_root_length(scope, (int) strlen(scope)));

	if (run->is_set)
	{
		Rows *rows = query_write(select_member_run, ARGS(arg_int8(run->id), arg_text(root)));

		if (rows->count > 0)
			return run_load(rows_int8(rows, 0, 0));
	}
	else if (strcmp(root, run->assertion) == 0)
		return run;

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("scope \"%s\" is outside run %lld", scope, (long long) run->id),
			errdetail("The run is of \"%s\".", run->assertion),
			run->is_set ? errhint("Start the scope with the name of one of the set's members.")
						: errhint("Start the scope with the assertion's name."));
}

bool
run_has_seen(const Run *run, const char *kind, const char *name)
{
	if (run->seen->names == NULL || run->seen->epoch != transaction_epoch())
		return false;

	const char *key = psprintf("%s %s", kind, name);

	return intern_find(run->seen->names, key, (int) strlen(key)) != NULL;
}

void
run_note_seen(const Run *run, const char *kind, const char *name)
{
	Seen *seen = run->seen;

	if (seen->epoch != transaction_epoch())
		*seen = (Seen){.epoch = transaction_epoch()};
	if (seen->count >= MOST_SEEN)
		return;

	MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(seen));

	if (seen->names == NULL)
		seen->names = intern_create();
	(void) intern_string(seen->names, psprintf("%s %s", kind, name));
	seen->count++;
	MemoryContextSwitchTo(outer);
}

void
run_require_own(const Run *run)
{
	if (strcmp(run->origin, "reported") != 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("run %lld takes no reports", (long long) run->id),
				errdetail("Its origin is \"%s\", so only the extension writes to it.", run->origin),
				errhint("Start a run of your own with incql.start_run()."));
	if (strcmp(run->owner, caller_name()) != 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only its owner may write to run %lld", (long long) run->id),
				errdetail("The owner is \"%s\".", run->owner),
				errhint("Start a run of your own with incql.start_run()."));
}

void
run_refuse_ended(int64 id)
{
	ereport(ERROR, errcode(ERRCODE_INCQL_RUN_FINISHED),
			errmsg("run %lld has ended", (long long) id),
			errdetail("A run takes no new observations after incql.finish_run()."),
			errhint("Start a new run with incql.start_run()."));
}

void
run_require_open(const int64 *ids, int count)
{
	Rows *ended = query_write(select_ended,
							  ARGS(arg_datum(INT8ARRAYOID, int64s_to_array(ids, count), false)));

	if (ended->count > 0)
		run_refuse_ended(rows_int8(ended, 0, 0));
}

void
run_end(int64 id, const char *status)
{
	(void) query_write("SELECT incql_internal.end_run($1, $2)",
					   ARGS(arg_int8(id), arg_text(status)));
}

PG_FUNCTION_INFO_V1(incql_require_own_run);
Datum
incql_require_own_run(PG_FUNCTION_ARGS)
{
	run_require_own(run_load(PG_GETARG_INT64(0)));
	PG_RETURN_VOID();
}
