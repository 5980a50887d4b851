# shellcheck shell=bash
# Builds the extension, and installs it into a scratch copy of a server. The original is only read.

# Fills a directory with links to the sources, so that a build there has objects of its own.
link_sources() {
	mkdir -p "$1"
	cp -rsn "$PWD"/{Makefile,pg_incql_evidence.control,src,cli,sql,expected,test} "$1"
	find "$1" -type l \( -xtype l -o -name '*.[od]' -o -name incql -o -name '*.inc' \) -delete
}

# Reads a control file.
extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p"
}

# Runs make for PG_CONFIG's server: in BUILD_DIR, with BUILD_CC and BUILD_FLAGS, where they are set.
build() {
	local compiler flags options=()
	[[ -z ${BUILD_DIR:-} ]] || link_sources "$BUILD_DIR"
	read -r compiler _ < <("$PG_CONFIG" --cc)
	if [[ -n ${BUILD_CC:-} ]] || ! command -v "$compiler" >/dev/null; then
		# Another compiler than the server's may not know its flags, or have its xlocale.h.
		mkdir -p build/include
		[[ -f build/include/xlocale.h ]] || echo '#include <locale.h>' >build/include/xlocale.h
		flags="-Wall -fno-strict-aliasing -fwrapv -idirafter $(printf %q "$PWD")/build/include"
		options=(CC="${BUILD_CC:-gcc}" CFLAGS="${BUILD_FLAGS:--O2} $flags")
	fi
	make -s -C "${BUILD_DIR:-.}" PG_CONFIG="$PG_CONFIG" "${options[@]}" "$@"
}

# Points programs at the mirror when they do not find it from their own path, as conda's do not.
# Those have their directories compiled in with room to spare, which is how conda moves them.
repoint_programs() {
	local root=$1 prefix
	prefix=$(dirname "$("$PG_CONFIG" --bindir)")
	OLD=$prefix NEW=$root$prefix perl -0777 -pi -e '
		my $growth = length($ENV{NEW}) - length($ENV{OLD});
		s{\Q$ENV{OLD}\E(/[\w/]*\0)\0{$growth}}{$ENV{NEW}$1}g' "$root$prefix"/bin/*
}

# mirror_server ROOT: PG_CONFIG's installation under ROOT, without any copy of the extension.
mirror_server() (
	root=$1
	bindir=$("$PG_CONFIG" --bindir)
	sharedir=$("$PG_CONFIG" --sharedir)
	umask 022
	mkdir -p "$root$bindir"
	# The programs are copies, since they find the other directories from their real path.
	cp -L "$bindir"/{postgres,initdb,psql,pgbench,vacuumdb,pg_*} "$root$bindir"
	# Links will do, unless the server's user cannot follow them.
	how=--symbolic-link
	as_server_user test -r "$sharedir/postgres.bki" || how=--dereference
	for directory in "$sharedir" "$("$PG_CONFIG" --pkglibdir)"; do
		mkdir -p "$root$directory"
		cp -rn "$how" "$directory"/. "$root$directory"
	done
	find "$root" -name 'pg_incql_evidence*' -delete

	[[ $("$root$bindir/pg_config" --sharedir) == "$root$sharedir" ]] || repoint_programs "$root"
	if [[ $("$root$bindir/pg_config" --sharedir) != "$root$sharedir" ]]; then
		echo "The server in $bindir cannot run from a copy, so this build cannot be tried on it." >&2
		exit 1
	fi
)

# pgTAP is plain SQL, so a server without it can use the distribution's.
borrow_pgtap() {
	local extensions controls=(/usr/share/postgresql/*/extension/pgtap.control)
	extensions=$1$("$PG_CONFIG" --sharedir)/extension
	[[ -e $extensions/pgtap.control || ! -e ${controls[-1]} ]] ||
		cp -L "${controls[-1]%.control}"* "$extensions"
}

# A mirror with the current build in it, whose programs come first on PATH.
stage_extension() {
	local root
	PG_CONFIG=$(command -v "$PG_CONFIG")
	export PG_CONFIG
	root=$INCQL_SCRATCH/install$(postgres_major)
	INCQL_BINDIR=$root$("$PG_CONFIG" --bindir)
	export INCQL_BINDIR PATH=$INCQL_BINDIR:$PATH
	mirror_server "$root"
	borrow_pgtap "$root"
	(
		umask 022
		build -j"$(nproc)"
		build install DESTDIR="$root"
	)
}
