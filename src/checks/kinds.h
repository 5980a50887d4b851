/*
 * The kinds of check.
 */
#ifndef INCQL_CHECK_KINDS_H
#define INCQL_CHECK_KINDS_H

#include "checks/request.h"

extern void check_kinds_init(void);

/* Checks the request, declares its assertion and plans, for any kind or a set. It reads no rows. */
extern RunDraft *draft_for_request(const Request *request);

#endif
