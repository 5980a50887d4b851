/*
 * The process that runs the store's server for as long as this program lives.
 */
#ifndef INCQL_KEEPER_H
#define INCQL_KEEPER_H

typedef struct Keeping
{
	const char *store; /* an absolute path */
	uid_t user;		   /* that the server runs as */
	gid_t group;
	const char *passwords;		/* in the format of .pgpass */
	const char *mysql_password; /* or NULL */
} Keeping;

/*
 * Returns the directory of the server's socket, once it accepts connections. The server is stopped
 * however this program ends.
 */
extern char *keeper_start(const Keeping *keeping);

#endif
