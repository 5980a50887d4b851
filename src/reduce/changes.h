/*
 * The scopes of an assertion whose stored state may be out of date, under the active snapshot.
 * docs/worker.md says why these are all.
 */
#ifndef INCQL_CHANGES_H
#define INCQL_CHANGES_H

#include "reduce/reducer.h"

typedef struct Changes
{
	const Evidence *evidence;
	bool discards_stored; /* nothing is stored, or it is of another revision, profile or rule */
	InternTable *scopes;  /* each has a Change */
	List *listed;		  /* the same, as Interned */
	struct Change *root;
	Size bytes;
	List *ranges; /* made, and the memos read, for the first reduction */
} Changes;

/* The result lives in the evidence's memory. The root is always among the changes. */
extern Changes *changes_find(const Evidence *evidence);
extern Changes *changes_of_everything(const Evidence *evidence);

extern bool changes_include(const Changes *changes, const char *scope, int length);

/* Visits each of the scopes, also those that no longer exist. */
extern void changes_reduce(Changes *changes, ScopeVisitor visit, void *argument);

/* The same for a reader, who needs only those that exist. */
extern void changes_show(Changes *changes, ScopeVisitor visit, void *argument);

/* A RootReducer that starts from the stored state. */
extern void reduce_from_stored(const Evidence *evidence, ScopeVisitor visit, void *argument);

/* Everything but observations and the time that the stored state of the evidence depends on. */
extern char *stored_basis(const Evidence *evidence);

#endif
