/*
 * The check of a contract's clauses against the relations that are bound to it.
 */
#ifndef INCQL_CHECK_CONTRACT_H
#define INCQL_CHECK_CONTRACT_H

#include "checks/clauses.h"

extern const CheckKind contract_kind;

extern RunDraft *contract_draft_by_name(const Request *request);

/* A clause as it is bound now, if the caller may have its relations read. It writes nothing. */
extern BoundClause *contract_clause_at(const char *scope);

#endif
