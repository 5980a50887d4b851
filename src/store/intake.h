/*
 * incql.intake.
 */
#ifndef INCQL_INTAKE_H
#define INCQL_INTAKE_H

extern void intake_init(void);

#endif
