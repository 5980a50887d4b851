# shellcheck shell=bash
# Installs what a target needs on Debian and Ubuntu, and lists it elsewhere.

# The major version that PG_CONFIG names, or else the one that the distribution ships.
postgres_major() {
	local found
	if found=$("$PG_CONFIG" --version 2>/dev/null) && [[ -x $("$PG_CONFIG" --bindir)/postgres ]]; then
		sed -E 's/^PostgreSQL ([0-9]+).*/\1/' <<<"$found"
	else
		apt-cache depends postgresql 2>/dev/null | sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p'
	fi
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

packages_for() {
	local purpose=$1 major=$2
	echo gcc make libc6-dev libpq-dev libssl-dev libyaml-dev "postgresql-$major" "postgresql-server-dev-$major"
	echo libmariadb-dev libpcre2-dev
	[[ $major != 1[5-7] ]] && echo libkrb5-dev
	case $purpose in
	test)
		echo "postgresql-$major-mysql-fdw" mariadb-server-core mariadb-client-core pgloader
		echo "postgresql-$major-pgtap" perl python3-pytest python3-psycopg2 libpostgresql-jdbc-java
		echo graphviz python3-jsonschema "postgresql-$major-cron"
		echo python3-prov python3-pyld python3-markdown-it python3-junitparser
		echo python3-yaml
		command -v node >/dev/null || echo nodejs
		command -v npm >/dev/null || echo npm
		command -v javac >/dev/null || echo default-jdk-headless
		;;
	bench)
		echo mariadb-server-core mariadb-client-core
		echo python3-psycopg2
		;;
	sanitize)
		echo clang libclang-rt-dev llvm g++
		;;
	deb)
		echo dpkg-dev git
		;;
	lint)
		echo clang-format clang-tidy shellcheck flake8 mypy "postgresql-$major-plpgsql-check"
		;;
	esac
}

# A server package creates and starts a cluster unless told not to, which lasts for this call.
# --no-upgrade, because upgrading a server package restarts its clusters.
install_without_cluster() (
	settings=/etc/postgresql-common/createcluster.d/pg_incql_evidence.conf
	as_root mkdir -p "$(dirname "$settings")" || exit
	trap 'as_root rm -f "$settings"' EXIT
	trap 'exit 130' INT TERM HUP
	echo 'create_main_cluster = false' | as_root tee "$settings" >/dev/null || exit
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-upgrade \
		--no-install-recommends "$@" >/dev/null
)

# require_packages PURPOSE...: demo, or those of packages_for.
require_packages() {
	local purpose major package missing=()

	if ! command -v apt-get >/dev/null; then
		echo "Not a Debian or Ubuntu machine. This needs the equivalents of:" \
			"$(for purpose; do packages_for "$purpose" NN; done | xargs)" >&2
		return
	fi
	# A server from elsewhere brings its own headers; the distribution's supplies the rest.
	major=$(PG_CONFIG=$(distribution_pg_config) postgres_major)
	if [[ -z $major ]]; then
		echo "Updating the package lists to find PostgreSQL." >&2
		as_root apt-get update -qq
		major=$(postgres_major)
	fi
	for package in $(for purpose; do packages_for "$purpose" "$major"; done); do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0

	echo "Installing missing packages: ${missing[*]}" >&2
	if ! { as_root apt-get update -qq && install_without_cluster "${missing[@]}"; }; then
		echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
		return 1
	fi
}

distribution_pg_config() {
	if [[ $("$PG_CONFIG" --bindir 2>/dev/null) == /usr/lib/postgresql/* ]]; then
		echo "$PG_CONFIG"
	else
		echo /usr/bin/pg_config
	fi
}
