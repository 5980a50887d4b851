/*
 * A reader is the way to one relation's rows. Nothing above it asks what kind of server holds them:
 * it looks at the reader's capabilities, and calls its methods.
 */
#ifndef INCQL_READER_H
#define INCQL_READER_H

#include "common/query.h"
#include "compare/layout.h"
#include "compare/row_mark.h"
#include "digest/survey.h"
#include "remote/connection.h"

struct Comparison;
struct RowSet;

typedef enum ReaderCapability
{
	/* Its rows are read under this transaction's snapshot. */
	READER_SHARES_SNAPSHOT = 1 << 0,
	/* Another server can hash its own rows. */
	READER_HASHES_REMOTELY = 1 << 1,
	/* A condition means there what it means here, so it may be sent to narrow a scan. */
	READER_TAKES_CONDITIONS = 1 << 2,
	/* Its rows come over a connection of our own, far quicker than through a wrapper. */
	READER_STREAMS = 1 << 3,
} ReaderCapability;

/* What a relation looked like when it was read. The reader fills it in as it goes. */
typedef struct ReadPoint
{
	List *origins;			  /* of Origin *: the other servers that hashed their own rows */
	bool read_here;			  /* some rows lie in this database */
	bool rows_fetched;		  /* some came from another server, to be hashed here */
	bool has_snapshot;		  /* the origins say what those were read under, too */
	const char *log_position; /* of that snapshot, or NULL */
	const char *snapshot;	  /* its name in incql.snapshots, once it is recorded */

	bool was_reread; /* some rows, under later snapshots */

	/* What the read has counted in passing, which spares its mark a pass of its own. */
	bool is_counted;
	int64 rows; /* all of the relation's */
	bool is_listed;
	int64 listed_rows; /* those of the scopes that a run in batches will read */
} ReadPoint;

/* From statistics. It is too high for a view that filters. */
typedef struct RelationSize
{
	int64 rows;
	int64 bytes;
	bool has_statistics;
} RelationSize;

typedef struct Reader
{
	const struct ReaderMethods *methods;
	char *name;	  /* qualified and quoted */
	char *from;	  /* its item in a FROM clause, if that is not its name */
	Oid relation; /* what stands for it in this database; InvalidOid if nothing does */

	/* Where its rows are: the database, as a Database has it, and the relation's OID there. */
	const char *instance; /* NULL if that is not known */
	Oid instance_oid;

	int capabilities;
	const Jsonb *layout; /* as it was under the read's locks */
	const Jsonb *mark;	 /* for changed_since(), once the rows have been read; or NULL */
	ReadPoint point;
	List *notes; /* diagnostics on how its rows were read: see sources.h */
} Reader;

/* A survey that another server is sending the rows for. */
typedef struct SurveyTask
{
	/* Takes in some of what has arrived. It never waits, runs no query, and may be called after the
	 * end. */
	RemoteProgress (*advance)(struct SurveyTask *task);
	Survey *(*finish)(struct SurveyTask *task);
	pgsocket socket; /* readable when more has arrived */
} SurveyTask;

/* They are called in the sandbox. */
typedef struct ReaderMethods
{
	/* The names of the relation's columns. */
	List *(*columns)(Reader *reader);

	/* The base types of what fetch_rows() gives. It raises if the caller may not read that. */
	Oid *(*describe)(Reader *reader, const struct RowSet *rows);

	/* Before rows are read: adds what only that server can tell of omissions and obstacles. Or
	 * NULL. */
	void (*inspect)(Reader *reader, const struct RowSet *rows, struct Comparison *comparison);

	/* The rows' count and digest by partition, and their sketch. */
	Survey *(*survey)(Reader *reader, const struct RowSet *rows);

	/* Starts the same, and lets the other side be read meanwhile. NULL, or gives NULL, if it
	 * cannot. */
	SurveyTask *(*begin_survey)(Reader *reader, const struct RowSet *rows);

	/* For each row, the partitions' values and then the compared values. */
	void (*fetch_rows)(Reader *reader, const struct RowSet *rows, RowCallback callback,
					   void *argument);

	/* For each row, its encoded key. */
	void (*fetch_keys)(Reader *reader, const struct RowSet *rows, RowCallback callback,
					   void *argument);

	RelationSize (*estimate)(Reader *reader);

	/* The relation's layout now, and how it differs from one that was taken earlier. */
	Jsonb *(*layout)(Reader *reader);
	LayoutChange (*changed_since)(Reader *reader, const Jsonb *layout);

	/*
	 * A mark of the rows as they were read, for which it may read so many pages more; and what has
	 * happened since one was taken. Both are NULL for a reader that cannot tell.
	 */
	Jsonb *(*mark)(Reader *reader, int64 page_budget);
	RelationChange (*change_since_mark)(Reader *reader, const Jsonb *layout, const Jsonb *mark);

	/* Reads under a new snapshot from now on. NULL if it shares ours, or cannot. */
	void (*renew)(Reader *reader);

	/* The PostgreSQL server that has its rows, and its name there. It may be NULL, or give NULL. */
	Remote *(*connection)(Reader *reader, const char **name);

	/* The earliest moment that its rows can be of, given that of this database's snapshot. */
	TimestampTz (*moment)(Reader *reader, TimestampTz local_moment);

	/* After an error, and outside the sandbox: whether this transaction can no longer commit. */
	bool (*blocks_commit)(Reader *reader);
} ReaderMethods;

/* Locks the relation and those beneath it. It raises if the caller may read none of its columns. */
extern Reader *reader_open(const char *name);

/* Of a relation that a query has read, and so locked. */
extern Reader *reader_of_relation(Oid relation);

/* The same, but a table that another server does not have gives NULL. */
extern Reader *reader_open_if_there(const char *name);

/* The OIDs of a list of readers, for sandbox_run(). */
extern List *readers_relations(const List *readers);

#endif
