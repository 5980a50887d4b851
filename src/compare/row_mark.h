/*
 * A row mark is what a read leaves behind so that we can tell later, without triggers or hashing,
 * whether a relation still has the same rows.
 *
 * Every row version carries the id of the transaction that wrote it, and neither VACUUM nor
 * freezing alters what the column xmin shows. If the mark's snapshot saw the writer of each row
 * that is visible now, nothing was inserted or updated. If the rows are also as many as they were,
 * nothing was deleted.
 */
#ifndef INCQL_ROW_MARK_H
#define INCQL_ROW_MARK_H

#include "common/json.h"

/* From the mildest to the worst. */
typedef enum RelationStatus
{
	RELATION_UNCHANGED,
	RELATION_UNKNOWN,
	RELATION_ROWS_CHANGED,
	RELATION_DEFINITION_CHANGED,
	RELATION_REPLACED,
	RELATION_DROPPED,
	RELATION_CREATED, /* in a schema or a database that was checked as a whole */
	RELATION_STATUSES
} RelationStatus;

extern const char *const relation_status_names[RELATION_STATUSES];

typedef struct RelationChange
{
	RelationStatus status;
	const char *detail; /* a sentence, or NULL */
} RelationChange;

#define UNCHANGED ((RelationChange){RELATION_UNCHANGED, NULL})
#define CHANGE_UNKNOWN(detail) ((RelationChange){RELATION_UNKNOWN, detail})

#define ROWS_UNCOUNTED (-1)

/*
 * Transaction ids have their epoch. The snapshot saw those below xmin, and none from xmax on. In
 * between it saw those that were not running. But a list of running transactions may lack their
 * subtransactions, so from doubtful_from on, an id that is not in the list proves nothing.
 */
typedef struct RowMark
{
	int64 xmin;
	int64 xmax;
	int64 doubtful_from;
	int running_count;
	int64 *running; /* sorted */
	int64 rows;		/* or ROWS_UNCOUNTED */
} RowMark;

/* What a look at the rows has found. */
typedef struct RowCensus
{
	int64 rows;
	bool has_unseen;   /* a row that the mark's snapshot did not see */
	bool has_doubtful; /* one that it may not have seen */
} RowCensus;

/* These add to, and read from, a jsonb object that may have other members. */
extern void row_mark_write(JsonBuilder *object, const RowMark *mark);
extern RowMark row_mark_read(const JsonbValue *object);

/* Whether the 32 bits that a row keeps of an id still tell if it is older than the mark. */
extern bool row_mark_is_legible(const RowMark *mark, int64 next_xid);

/* Notes a row whose writer has an id of at least mark->xmin. */
extern void census_note_writer(RowCensus *census, const RowMark *mark, int64 writer);

extern RelationChange census_verdict(const RowCensus *census, const RowMark *mark);

#define REREAD_OBSTACLE "The check read some of its rows at other instants than the rest."
#define TOO_OLD_TO_TELL CHANGE_UNKNOWN("Transaction ids have gone too far since the check to tell.")

#endif
