/*
 * Surveys: merging them, sending them, and the aggregate that makes them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "common/bytes.h"
#include "common/user_tables.h"
#include "digest/aggregate.h"
#include "digest/surveyor.h"

/* Servers with different releases of the extension must agree on this, or refuse. */
#define SURVEY_FORMAT 1

/* It has one or the other: a surveyor if it takes rows, and a survey if it takes other states. */
typedef struct SurveyState
{
	Surveyor *surveyor;
	Survey *survey;
	uint32 rows;
} SurveyState;

#define ROWS_BETWEEN_INTERLUDES 512

Interlude survey_interlude;

Survey *
survey_create(void)
{
	Survey *survey = palloc0(sizeof(Survey));

	survey->by_scope = intern_create();
	survey->memory = CurrentMemoryContext;
	return survey;
}

SurveyGroup *
survey_group(Survey *survey, const char *scope)
{
	Interned *entry = intern_bytes(survey->by_scope, scope, (int) strlen(scope));

	if (entry->payload != NULL)
		return entry->payload;
	if (list_length(survey->groups) >= MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many partitions"),
				errdetail("A check has at most %d.", MAX_PARTITIONS),
				errhint("Partition by something coarser, such as date_trunc('day', ...)."));

	MemoryContext outer = MemoryContextSwitchTo(survey->memory);
	SurveyGroup *group = entry->payload = palloc0(sizeof(SurveyGroup));

	group->scope = entry->bytes;
	survey->groups = lappend(survey->groups, group);
	MemoryContextSwitchTo(outer);
	return group;
}

static void
add_group(Survey *survey, const SurveyGroup *part)
{
	SurveyGroup *group = survey_group(survey, part->scope);

	group->rows += part->rows;
	digest_add(&group->digest, &part->digest);
}

void
survey_add(Survey *survey, const Survey *part)
{
	ListCell *cell;

	foreach(cell, part->groups)
		add_group(survey, lfirst(cell));
	survey->left_out += part->left_out;
	if (part->sketch != NULL && survey->sketch != NULL)
		sketch_add(survey->sketch, part->sketch);
	else if (part->sketch != NULL)
		survey->sketch = sketch_copy(part->sketch, survey->memory);
}

int64
survey_rows(const Survey *survey)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, survey->groups)
		rows += ((SurveyGroup *) lfirst(cell))->rows;
	return rows;
}

Origin
origin_here(void)
{
	return (Origin){psprintf("postgresql:%llu/%s", (unsigned long long) GetSystemIdentifier(),
							 get_database_name(MyDatabaseId)),
					psprintf("%d@%lld", MyProcPid, (long long) MyStartTimestamp),
					DatumGetCString(DirectFunctionCall1(
						pg_snapshot_out, DirectFunctionCall1(pg_current_snapshot, (Datum) 0))),
					snapshot_moment()};
}

static void
send_string(StringInfo message, const char *string)
{
	int length = (int) strlen(string);
	const char *utf8 = to_utf8(string, &length);

	pq_sendint32(message, length);
	pq_sendbytes(message, utf8, length);
}

static char *
receive_string(StringInfo message)
{
	int length = (int) pq_getmsgint(message, 4);
	const char *string = pq_getmsgbytes(message, length);

	string = from_utf8(string, &length);
	return pnstrdup(string, length);
}

static int64
receive_count(StringInfo message)
{
	int64 count = pq_getmsgint64(message);

	/* No sum of such counts can overflow. */
	if (count < 0 || count > PG_INT64_MAX >> 16)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a survey has an impossible count"));
	return count;
}

static Datum
survey_to_bytea(const Survey *survey, Origin origin)
{
	StringInfoData message;
	ListCell *cell;

	pq_begintypsend(&message);
	pq_sendbyte(&message, SURVEY_FORMAT);
	send_string(&message, origin.system);
	send_string(&message, origin.process);
	send_string(&message, origin.snapshot);
	pq_sendint64(&message, survey->left_out);
	pq_sendint64(&message, list_length(survey->groups));
	foreach(cell, survey->groups)
	{
		const SurveyGroup *group = lfirst(cell);

		send_string(&message, group->scope);
		pq_sendint64(&message, group->rows);
		digest_send(&message, &group->digest);
	}
	if (survey->sketch != NULL)
		sketch_send(&message, survey->sketch);
	return PointerGetDatum(pq_endtypsend(&message));
}

Survey *
survey_from_bytea(Datum bytes)
{
	StringInfoData message = message_from_bytea(bytes);
	Survey *survey = survey_create();

	if (pq_getmsgbyte(&message) != SURVEY_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the other server's digests are in an unknown format"),
				errdetail("It runs another release of pg_incql_evidence."),
				errhint("Update the extension on both servers."));
	survey->origin.system = receive_string(&message);
	survey->origin.process = receive_string(&message);
	survey->origin.snapshot = receive_string(&message);
	survey->left_out = receive_count(&message);
	for (int64 left = receive_count(&message); left > 0; left--)
	{
		SurveyGroup *group = survey_group(survey, receive_string(&message));

		CHECK_FOR_INTERRUPTS();
		group->rows = receive_count(&message);
		group->digest = digest_receive(&message);
	}
	if (message.cursor < message.len)
		survey->sketch = sketch_receive(&message);
	pq_getmsgend(&message);
	return survey;
}

static pg_noinline SurveyState *
new_state(FunctionCallInfo fcinfo, Shape *shape)
{
	MemoryContext outer = MemoryContextSwitchTo(aggregate_memory(fcinfo));
	SurveyState *state = palloc0(sizeof(SurveyState));

	if (shape != NULL)
		state->surveyor = surveyor_create(shape);
	else
		state->survey = survey_create();
	MemoryContextSwitchTo(outer);
	return state;
}

static Survey *
survey_of_state(Datum given)
{
	SurveyState *state = (SurveyState *) DatumGetPointer(given);

	return state->surveyor != NULL ? surveyor_finish(state->surveyor) : state->survey;
}

PG_FUNCTION_INFO_V1(incql_survey_step);
Datum
incql_survey_step(PG_FUNCTION_ARGS)
{
	SurveyState *state = unlikely(PG_ARGISNULL(0)) ? new_state(fcinfo, shape_of_call(fcinfo, 2))
												   : (SurveyState *) PG_GETARG_POINTER(0);

	surveyor_add_row(state->surveyor, fcinfo->args + 2);
	if (unlikely(++state->rows % ROWS_BETWEEN_INTERLUDES == 0) && survey_interlude.work != NULL)
		survey_interlude.work(survey_interlude.argument);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(incql_survey_combine);
Datum
incql_survey_combine(PG_FUNCTION_ARGS)
{
	SurveyState *state =
		PG_ARGISNULL(0) ? new_state(fcinfo, NULL) : (SurveyState *) PG_GETARG_POINTER(0);

	if (!PG_ARGISNULL(1))
		survey_add(state->survey, survey_of_state(PG_GETARG_DATUM(1)));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(incql_survey_serialize);
Datum
incql_survey_serialize(PG_FUNCTION_ARGS)
{
	return survey_to_bytea(survey_of_state(PG_GETARG_DATUM(0)), (Origin){"", "", "", 0});
}

PG_FUNCTION_INFO_V1(incql_survey_deserialize);
Datum
incql_survey_deserialize(PG_FUNCTION_ARGS)
{
	SurveyState *state = palloc0(sizeof(SurveyState));

	state->survey = survey_from_bytea(PG_GETARG_DATUM(0));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(incql_survey_final);
Datum
incql_survey_final(PG_FUNCTION_ARGS)
{
	return survey_to_bytea(PG_ARGISNULL(0) ? survey_create() : survey_of_state(PG_GETARG_DATUM(0)),
						   origin_here());
}
