/*
 * The check that a target schema's sequences have caught up with the source's.
 */
#ifndef INCQL_CHECK_SEQUENCES_H
#define INCQL_CHECK_SEQUENCES_H

#include "checks/request.h"

extern const CheckKind sequences_kind;

extern RunDraft *sequences_draft(const char *assertion, int64 assertion_id);
extern RunDraft *sequences_draft_by_name(const Request *request);

#endif
