# shellcheck shell=bash
# A throwaway installation and server, on a private socket, removed when the script exits.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PG_CONFIG=${PG_CONFIG:-pg_config}
# shellcheck source=scripts/packages.sh
source scripts/packages.sh
# shellcheck source=scripts/stage.sh
source scripts/stage.sh

# Nothing in the caller's environment may point a client at another cluster.
unset "${!PGHOST@}" PGPORT PGUSER PGDATABASE PGSERVICE PGOPTIONS PGDATA PGTZ PGDATESTYLE
unset MAKEFLAGS MAKELEVEL

# The server refuses to run as root.
as_server_user() {
	if ((EUID == 0)); then
		(cd / && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@")
	else
		"$@"
	fi
}

remove_scratch() {
	local pidfile
	trap '' INT TERM HUP
	while IFS= read -r pidfile; do
		as_server_user "$INCQL_BINDIR/pg_ctl" stop -s -m immediate -D "$(dirname "$pidfile")" || true
	done < <(find "$INCQL_SCRATCH" -name postmaster.pid)
	rm -rf "$INCQL_SCRATCH"
}

make_scratch() {
	# Not under TMPDIR: socket paths are short, and the server's user must reach them.
	INCQL_SCRATCH=$(mktemp -d /tmp/incql.XXXXXX)
	export INCQL_SCRATCH
	trap remove_scratch EXIT
	trap 'exit 130' INT TERM HUP
	((EUID != 0)) || chown nobody "$INCQL_SCRATCH"
}

# start_staged_server [SETTING...]: starts a server, and points the PG* variables at it.
start_staged_server() {
	local data=$INCQL_SCRATCH/data
	as_server_user initdb -D "$data" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$INCQL_SCRATCH'" \
		"port = 5432" "fsync = off" "timezone = 'UTC'" "$@" >>"$data/postgresql.conf"
	as_server_user pg_ctl start -s -w -D "$data" -l "$INCQL_SCRATCH/server.log" || {
		cat "$INCQL_SCRATCH/server.log" >&2
		return 1
	}
	export PGHOST=$INCQL_SCRATCH PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
}

start_server() {
	make_scratch
	stage_extension
	start_staged_server "$@"
}

start_demo_database() {
	require_packages demo
	start_server "shared_preload_libraries = 'pg_incql_evidence'"
	psql -Xq -v ON_ERROR_STOP=1 -c 'CREATE DATABASE demo'
	psql -Xq -v ON_ERROR_STOP=1 -d demo -f scripts/demo-data.sql
}
