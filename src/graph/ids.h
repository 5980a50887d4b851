/*
 * A map from ids to a word of the user's, which starts as zero.
 */
#ifndef INCQL_GRAPH_IDS_H
#define INCQL_GRAPH_IDS_H

typedef struct id_map_hash IdMap;

/* It lives in the memory context that is current here, and starts with room for so many. */
extern IdMap *ids_create(int expected);

/* The pointer is good until the next call. */
extern Datum *ids_enter(IdMap *map, int64 id);

/* Starts to bring the id's entry into the cache, for a call that will follow. */
extern void ids_prefetch(IdMap *map, int64 id);

/* Zero when absent. */
extern Datum ids_get(IdMap *map, int64 id);

#endif
