/*
 * Appending records to the ledger.
 */
#ifndef INCQL_SEAL_H
#define INCQL_SEAL_H

typedef enum SealResult
{
	SEAL_DONE,
	SEAL_STOPPED_EARLY,
	SEAL_WAS_BUSY, /* someone else is sealing */
} SealResult;

/*
 * The worker's share: seals a bounded number of records, in a READ COMMITTED transaction that the
 * caller has begun. It does nothing in a database whose records have all come from elsewhere.
 */
extern SealResult seal_in_background(void);

#endif
