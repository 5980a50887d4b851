/*
 * Every difference between the supported server versions.
 */
#ifndef INCQL_COMPAT_H
#define INCQL_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "pg_incql_evidence needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 180000
#define begin_index_scan(table, index, snapshot, keys)                                             \
	index_beginscan(table, index, snapshot, NULL, keys, 0)
#else
#define begin_index_scan(table, index, snapshot, keys)                                             \
	index_beginscan(table, index, snapshot, keys, 0)
#endif

#if PG_VERSION_NUM >= 170000
#define holds_lock(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define holds_lock(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 160000
#define local_backend_entry(index) pgstat_get_local_beentry_by_index(index)
#else
#define local_backend_entry(index) pgstat_fetch_stat_local_beentry(index)
#endif

#if PG_VERSION_NUM >= 170000
#define create_wait_event_set(events) CreateWaitEventSet(CurrentResourceOwner, events)
#else
#define create_wait_event_set(events) CreateWaitEventSet(CurrentMemoryContext, events)
#endif

/* The range table indexes of a foreign scan's tables, and the role that it reads them as or 0. */
#if PG_VERSION_NUM >= 160000
#define foreign_scan_tables(scan) ((scan)->fs_base_relids)
#define foreign_scan_user(scan, entry) ((scan)->checkAsUser)
#else
#define foreign_scan_tables(scan) ((scan)->fs_relids)
#define foreign_scan_user(scan, entry) ((entry)->checkAsUser)
#endif

/* The ClientKey or the ServerKey with which this session logged in by SCRAM, or NULL. */
#if PG_VERSION_NUM >= 180000
#define session_scram_key(which)                                                                   \
	(MyProcPort != NULL && MyProcPort->has_scram_keys ? MyProcPort->scram_##which : NULL)
#else
#define session_scram_key(which) NULL
#endif

/* Raises the executor's error unless the current user may do what one level of a query does. */
#if PG_VERSION_NUM >= 160000
#define check_query_permissions(query)                                                             \
	ExecCheckPermissions((query)->rtable, (query)->rteperminfos, true)
#else
#define check_query_permissions(query) ExecCheckRTPerms((query)->rtable, true)
#endif

/* What a grouped column stands for, or NIL for any other range table entry. */
#if PG_VERSION_NUM >= 180000
#define grouped_expressions(entry) ((entry)->groupexprs)
#else
#define grouped_expressions(entry) NIL
#endif

/*
 * The view that the rewriter has turned into this subquery entry, or InvalidOid. Before 16 the
 * entry forgets it, but the view's query begins with entries for the view as OLD and NEW.
 */
#if PG_VERSION_NUM >= 160000
#define expanded_view(entry) ((entry)->relid)
#else
#define expanded_view(entry)                                                                       \
	((entry)->inFromCl && list_length((entry)->subquery->rtable) >= 2 &&                           \
			 rt_fetch(1, (entry)->subquery->rtable)->relkind == RELKIND_VIEW &&                    \
			 !rt_fetch(1, (entry)->subquery->rtable)->inFromCl                                     \
		 ? rt_fetch(1, (entry)->subquery->rtable)->relid                                           \
		 : InvalidOid)
#endif

/* The ON condition of a MERGE, which used to stand where a WHERE clause does. */
#if PG_VERSION_NUM >= 170000
#define merge_condition(query) ((query)->mergeJoinCondition)
#else
#define merge_condition(query) ((query)->jointree->quals)
#endif

/* What a callback of the JSON parser returns, and how it does so. */
#if PG_VERSION_NUM >= 160000
#define JsonActionResult JsonParseErrorType
#define JSON_ACTION_DONE return JSON_SUCCESS
#else
#define JsonActionResult void
#define JSON_ACTION_DONE return
#endif

/* A lexer that unescapes strings. */
#if PG_VERSION_NUM >= 170000
#define json_lexer(json, length)                                                                   \
	makeJsonLexContextCstringLen(NULL, json, length, GetDatabaseEncoding(), true)
#else
#define json_lexer(json, length)                                                                   \
	makeJsonLexContextCstringLen((char *) (json), length, GetDatabaseEncoding(), true)
#endif

#if PG_VERSION_NUM >= 180000
#define run_executor(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define run_executor(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

/* Whether a line of just \. ends a CSV file, as it does one in the text format. */
#define CSV_HAS_END_MARKER (PG_VERSION_NUM < 180000)

/*
 * For a query whose one entry is a copy from a statement that has had its privileges checked: the
 * first picks the user mapping, and the second is for the query's plan.
 */
#if PG_VERSION_NUM >= 160000
#define read_entry_as(query, entry, user)                                                          \
	((entry)->perminfoindex = 0,                                                                   \
	 addRTEPermissionInfo(&(query)->rteperminfos, entry)->checkAsUser = (user))
#define skip_permission_checks(plan)                                                               \
	((plan)->permInfos = NIL, linitial_node(RangeTblEntry, (plan)->rtable)->perminfoindex = 0)
#else
#define read_entry_as(query, entry, user) ((entry)->checkAsUser = (user))
#define skip_permission_checks(plan)                                                               \
	(linitial_node(RangeTblEntry, (plan)->rtable)->requiredPerms = 0)
#endif

#if PG_VERSION_NUM >= 160000
#define decode_date_time(...) DecodeDateTime(__VA_ARGS__, &(DateTimeErrorExtra){0})
#else
#define decode_date_time(...) DecodeDateTime(__VA_ARGS__)
#endif

#endif
