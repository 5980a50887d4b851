/*
 * The launcher.
 *
 * It is connected to no database, so it cannot tell which have the extension. It sends a worker
 * into each one once: after a start, a crash or a promotion, and when a database is created. From
 * then on, transactions post their work on the board.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "worker/board.h"
#include "worker/launcher.h"
#include "common/process.h"

#define LOOK_FOR_DATABASES_MILLISECONDS 5000
#define RETRY_MILLISECONDS 1000

PGDLLEXPORT void incql_launcher_main(Datum argument);

static int max_workers = 3;

/* By the posting's place on the board. */
static BackgroundWorkerHandle *handles[BOARD_SIZE];

static List *visited_databases;

/* Those that can be connected to, as a sorted list in the launcher's own memory. */
static void
list_databases(void *result)
{
	List **databases = result;
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction_memory = MemoryContextSwitchTo(TopMemoryContext);

		/* A limit below -1 marks a database that is half dropped. */
		if (database->datallowconn && database->datconnlimit >= -1)
			*databases = lappend_oid(*databases, database->oid);
		MemoryContextSwitchTo(transaction_memory);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(*databases, list_oid_cmp);
}

static bool
is_listed(const List *sorted, Oid database)
{
	return sorted != NIL &&
		   bsearch(&list_make_oid_cell(database), sorted->elements, sorted->length,
				   sizeof(ListCell), (int (*)(const void *, const void *)) list_oid_cmp) != NULL;
}

static void
forget_stopped_workers(void)
{
	pid_t pid;

	for (int i = 0; i < BOARD_SIZE; i++)
		if (handles[i] != NULL && GetBackgroundWorkerPid(handles[i], &pid) == BGWH_STOPPED)
		{
			pfree(handles[i]);
			handles[i] = NULL;
		}
}

static bool
is_served(const Board *board, int place)
{
	return handles[place] != NULL || board->postings[place].worker_pid != 0;
}

/*
 * Posts the databases that are new, and frees the postings that are done with. A database that
 * was created since the list was made loses its posting, and is new the next time.
 */
static void
update_board(List *databases)
{
	Board *board = board_lock();
	List *visited = NIL;
	ListCell *cell;

	for (int i = 0; i < BOARD_SIZE; i++)
	{
		Posting *posting = &board->postings[i];

		if (!is_served(board, i) && ((posting->due_at == NEVER && posting->waiting.run == 0) ||
									 !is_listed(databases, posting->database)))
			*posting = (Posting){0};
	}
	foreach(cell, databases)
		if ((!board->overflowed && is_listed(visited_databases, lfirst_oid(cell))) ||
			board_post(lfirst_oid(cell), GetCurrentTimestamp()) != NULL)
			visited = lappend_oid(visited, lfirst_oid(cell));
	board->overflowed = false;
	board_unlock();
	list_free(visited_databases);
	visited_databases = visited;
}

/* The place of the posting without a worker that has been due longest, or -1. */
static int
most_overdue(const Board *board, int *served)
{
	int found = -1;

	*served = 0;
	for (int i = 0; i < BOARD_SIZE; i++)
		if (is_served(board, i))
			++*served;
		else if (OidIsValid(board->postings[i].database) &&
				 (found < 0 || board->postings[i].due_at < board->postings[found].due_at))
			found = i;
	return found;
}

static bool
start_worker(Posting *posting, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker =
		process_describe("worker", "incql_worker_main", ObjectIdGetDatum(posting->database));

	worker.bgw_notify_pid = MyProcPid;
	if (!RegisterDynamicBackgroundWorker(&worker, handle))
		return false;

	/* In case it never gets as far as its first round. */
	posting->due_at = in_milliseconds(RETRY_MILLISECONDS);
	return true;
}

/* They take turns, so that no database's runs keep another's out. Returns false if one is left. */
static bool
start_waiting_runners(Board *board)
{
	static int place;

	for (int tried = 0; tried < BOARD_SIZE; tried++, place = (place + 1) % BOARD_SIZE)
	{
		RunnerOrder *order = &board->postings[place].waiting;

		if (order->run != 0 && !runner_start(order, MyProcPid))
			return false;
		order->run = 0;
	}
	return true;
}

/* Returns when to try again. */
static TimestampTz
start_due_workers(void)
{
	Board *board = board_lock();
	TimestampTz now = GetCurrentTimestamp();
	bool has_room = start_waiting_runners(board);
	int served;
	int place;

	while ((place = most_overdue(board, &served)) >= 0 && board->postings[place].due_at <= now &&
		   has_room && served < max_workers &&
		   start_worker(&board->postings[place], &handles[place]))
		;

	TimestampTz next = !has_room ? now : place >= 0 ? board->postings[place].due_at : NEVER;

	board->has_waiting = next <= now;
	for (int i = 0; i < BOARD_SIZE; i++)
	{
		Posting *posting = &board->postings[i];

		posting->lacks_slot =
			OidIsValid(posting->database) && !is_served(board, i) && posting->due_at <= now;
		if (board->has_waiting && posting->worker_latch != NULL)
			SetLatch(posting->worker_latch);
	}
	board_unlock();
	return next <= now ? in_milliseconds(RETRY_MILLISECONDS) : next;
}

static void
sign_board(int code, Datum latch)
{
	Board *board = board_lock();

	board->launcher_latch = (Latch *) DatumGetPointer(latch);
	board_unlock();
}

void
incql_launcher_main(Datum argument)
{
	process_start_signals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	on_shmem_exit(sign_board, PointerGetDatum(NULL));
	sign_board(0, PointerGetDatum(MyLatch));
	MemoryContextSwitchTo(TopMemoryContext);

	for (;;)
	{
		List *databases = NIL;
		ErrorData *error = process_transaction("listing databases", list_databases, &databases);

		if (error != NULL)
			ReThrowError(error);
		forget_stopped_workers();
		update_board(databases);
		list_free(databases);

		TimestampTz next = start_due_workers();

		process_sleep_until(Min(next, in_milliseconds(LOOK_FOR_DATABASES_MILLISECONDS)));
	}
}

void
launcher_init(void)
{
	DefineCustomIntVariable("incql.max_workers",
							"The most databases that have a background worker at one time.",
							"With 0, none is started.", &max_workers, max_workers, 0, BOARD_SIZE,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;

	BackgroundWorker launcher = process_describe("launcher", "incql_launcher_main", (Datum) 0);

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
	board_request();
}
