/*
 * A MySQL or MariaDB server as a side of verify_database().
 */
#ifndef INCQL_MYSQL_DATABASE_H
#define INCQL_MYSQL_DATABASE_H

/* Registers that kind of database, and the scan that reads its tables. */
extern void mysql_init_readers(void);

#endif
