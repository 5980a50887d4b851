# shellcheck shell=bash
# Runs tests against the staged build.

run_tap_files() {
	prove --jobs "${JOBS:-$(($(nproc) + 1))}" --failures --comments --timer \
		--exec scripts/run-tap-file "$@"
}

# run_suite [FILE...]: every test, or only the pgTAP and Python files that are named.
run_suite() {
	local status=0
	# The tests' tables are too small to be worth batches, which they are there to test.
	start_staged_server "max_prepared_transactions = 4" "incql.run_in_batches = on"
	psql -Xq -v ON_ERROR_STOP=1 -c 'CREATE DATABASE pgtap_template'
	psql -Xq -v ON_ERROR_STOP=1 -d pgtap_template -f test/pgtap/setup.psql
	psql -Xq -v ON_ERROR_STOP=1 -c 'CREATE DATABASE store_template TEMPLATE template0'
	psql -Xq -v ON_ERROR_STOP=1 -d store_template -c 'CREATE EXTENSION pg_incql_evidence'

	if (($# == 0)); then
		build installcheck || {
			status=1
			cat "${BUILD_DIR:-.}"/{,output_iso/}regression.diffs 2>/dev/null || true
		}
		# The short files go last, where they fill the gaps.
		set -- test/t/test_*.py test/pgtap/*.sql
	fi
	run_tap_files "$@" || status=1

	if grep -E 'terminated by signal|TRAP:' "$INCQL_SCRATCH/server.log"; then
		status=1
	fi
	return "$status"
}
