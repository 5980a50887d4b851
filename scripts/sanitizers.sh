# shellcheck shell=bash
# A build under AddressSanitizer and UBSan, for a server that was built without them.

sanitizers=(-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)

clang_runtime() {
	clang -print-file-name="libclang_rt.$1-$(uname -m).$2"
}

# The runtime's library serves both sanitizers.
stage_sanitized() {
	export BUILD_CC=clang BUILD_FLAGS+=" -O1 -g -fno-omit-frame-pointer -shared-libasan ${sanitizers[*]}"
	BUILD_FLAGS+=" -Wno-ignored-attributes" # the headers were configured for gcc
	stage_extension

	clang -shared -fPIC -Wl,-z,initfirst -o "$INCQL_BINDIR/asan-first.so" scripts/asan-first.c
	chmod 755 "$INCQL_BINDIR/asan-first.so"
	preload=$(clang_runtime asan so):$INCQL_BINDIR/asan-first.so

	# The runtime must be loaded before anything else, and every server starts through one of these.
	for program in "$INCQL_BINDIR"/{pg_ctl,incql}; do
		mv "$program" "$program.real"
		cat >"$program" <<-SCRIPT
			#!/usr/bin/env bash
			LD_PRELOAD=$preload exec -a "$program" "$program.real" "\$@"
		SCRIPT
		chmod 755 "$program"
	done

	# The server leaves memory to the end of the process, and measures its stack by addresses.
	export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:handle_abort=1
	ASAN_OPTIONS+=:malloc_context_size=8:quarantine_size_mb=64 # or the suite crawls
	export UBSAN_OPTIONS=print_stacktrace=1
}
