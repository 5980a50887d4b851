/*
 * The check of a contract's clauses against the relations that are bound to it.
 */
#ifndef INCQL_CHECK_CONTRACT_H
#define INCQL_CHECK_CONTRACT_H

#include "checks/request.h"

extern const CheckKind contract_kind;

extern RunDraft *contract_draft_by_name(const Request *request);

#endif
