/*
 * The ledger: one Merkle tree over every record.
 *
 * It is stored as spans. A span is a run of records of one table with consecutive ids, which are
 * consecutive leaves. What no span covers is unsealed, so writers keep no queue for the sealer.
 */
#ifndef INCQL_LEDGER_H
#define INCQL_LEDGER_H

#include "proof/records.h"

typedef struct LedgerHead
{
	int64 size;
	TimestampTz complete_before; /* every record stamped before this is sealed */
} LedgerHead;

/* The ids of one table, from first to last, that no span covers. */
typedef struct LedgerGap
{
	RecordTable *table;
	int64 first;
	int64 last;
} LedgerGap;

typedef void (*GapCallback)(const LedgerGap *gap, void *argument);

/* These read under the active snapshot. */
extern LedgerHead ledger_head(void);
extern MerkleTree ledger_tree(int64 size);

/*
 * Visits the gap above each table's last span, and the gap below each span that was sealed since
 * the given time. The callback must not start a query.
 */
extern void ledger_each_gap(List *tables, TimestampTz since, GapCallback callback, void *argument);

#endif
