/*
 * Starts AddressSanitizer before any library's constructor. Left to itself it may start inside
 * p11-kit's call of newlocale(), and the server then deadlocks on libc's locale lock.
 */
extern void __asan_init(void);

__attribute__((constructor)) static void
start_sanitizer(void)
{
	__asan_init();
}
