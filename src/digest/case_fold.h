/*
 * Simple case folding as of Unicode 14, the same under every locale and server version.
 */
#ifndef INCQL_CASE_FOLD_H
#define INCQL_CASE_FOLD_H

extern uint32 case_fold(uint32 code_point);

#endif
