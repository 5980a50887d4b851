# shellcheck shell=bash
# Finds a server of each supported version.

# shellcheck disable=SC2034
read -ra versions <<<"${VERSIONS:-15 16 17 18}"

# installed_pg_config MAJOR: from PG_CONFIGS, PG_CONFIG, Debian's layout or an earlier download.
installed_pg_config() {
	local candidate
	for candidate in ${PG_CONFIGS:-} "$PG_CONFIG" "/usr/lib/postgresql/$1/bin/pg_config" \
		"$PWD/build/servers/$1/bin/pg_config"; do
		if [[ $("$candidate" --version 2>/dev/null) =~ ^PostgreSQL\ $1[^0-9] &&
			-x $("$candidate" --bindir)/postgres && -f $("$candidate" --pgxs) ]]; then
			command -v "$candidate"
			return
		fi
	done
	return 1
}

# obtain_pg_config MAJOR: likewise, but takes a missing server from conda-forge if it can.
obtain_pg_config() {
	installed_pg_config "$1" && return
	if command -v micromamba >/dev/null; then
		echo "Installing PostgreSQL $1 into build/servers/$1." >&2
		rm -rf "build/servers/$1"
		micromamba create -qy -p "$PWD/build/servers/$1" -c conda-forge "postgresql=$1" >&2 &&
			installed_pg_config "$1" && return
	fi
	echo "PostgreSQL $1 is absent. Install it with its headers, name its pg_config in" \
		"PG_CONFIGS, or install micromamba." >&2
	return 1
}
