/*
 * SHA-256 (FIPS 180-4) of several messages at once, on x86-64.
 *
 * Each function is compiled for the instructions that it names, and is called only on a processor
 * that has them. The rest of the library assumes none.
 */
#include "postgres.h"

#include "digest/sha256_kernels.h"

#if defined(__x86_64__) && defined(__GNUC__)

#include <cpuid.h>
#include <immintrin.h>

#define ROUNDS 64
#define STATE_WORDS 8
#define BLOCK_WORDS 16

/* Unrolled, the arrays below become registers. */
#define UNROLLED _Pragma("GCC unroll 64")

static const uint32 initial_state[STATE_WORDS] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
												  0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

static const uint32 round_constants[ROUNDS] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
	0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
	0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
	0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
	0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
	0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
	0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

/* A lane whose message has ended goes over its last block again, and the result is dropped. */
static inline const char *
block_of(const Message *message, int block)
{
	return message->bytes + (Size) Min(block, message->blocks - 1) * SHA256_BLOCK_BYTES;
}

/* For a byte shuffle that makes big-endian words native. */
#define SWAP_WORD_BYTES _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3)

/* Eight rows of eight words become eight columns. */
__attribute__((target("avx2"))) static pg_attribute_always_inline void
transpose(__m256i rows[8])
{
	__m256i pairs[8];
	__m256i fours[8];

	UNROLLED
	for (int i = 0; i < 8; i += 2)
	{
		pairs[i] = _mm256_unpacklo_epi32(rows[i], rows[i + 1]);
		pairs[i + 1] = _mm256_unpackhi_epi32(rows[i], rows[i + 1]);
	}
	UNROLLED
	for (int i = 0; i < 8; i += 2)
	{
		int first = (i & 4) + (i & 2) / 2;

		fours[i] = _mm256_unpacklo_epi64(pairs[first], pairs[first + 2]);
		fours[i + 1] = _mm256_unpackhi_epi64(pairs[first], pairs[first + 2]);
	}
	UNROLLED
	for (int i = 0; i < 4; i++)
	{
		rows[i] = _mm256_permute2x128_si256(fours[i], fours[i + 4], 0x20);
		rows[i + 4] = _mm256_permute2x128_si256(fours[i], fours[i + 4], 0x31);
	}
}

#define LANES 8
#define LANES_TARGET "avx2"
#define LANES_FUNCTION hash_by_avx2
#include "digest/sha256_lanes.h"

#define LANES 16
#define LANES_TARGET "avx512f"
#define LANES_FUNCTION hash_by_avx512
#include "digest/sha256_lanes.h"

/* A round instruction takes twice as long to finish as to start, so two messages fill the unit. */
#define STREAMS 2

/* The instructions keep the state's words a to h in these two registers, the first named on top. */
typedef struct ShaState
{
	__m128i abef;
	__m128i cdgh;
} ShaState;

__attribute__((target("sha,ssse3"))) static pg_attribute_always_inline void
compress_by_sha(ShaState states[STREAMS], const Message *messages, int block)
{
	ShaState now[STREAMS];
	__m128i words[STREAMS][4];

	UNROLLED
	for (int stream = 0; stream < STREAMS; stream++)
	{
		const __m128i *given = (const __m128i *) block_of(&messages[stream], block);

		now[stream] = states[stream];
		UNROLLED
		for (int i = 0; i < 4; i++)
			words[stream][i] = _mm_shuffle_epi8(_mm_loadu_si128(given + i), SWAP_WORD_BYTES);
	}
	UNROLLED
	for (int i = 0; i < ROUNDS / 4; i++)
	{
		UNROLLED
		for (int stream = 0; stream < STREAMS; stream++)
		{
			ShaState *state = &now[stream];
			__m128i *w = words[stream];
			__m128i input =
				_mm_add_epi32(w[i % 4], _mm_loadu_si128((const __m128i *) round_constants + i));

			state->cdgh = _mm_sha256rnds2_epu32(state->cdgh, state->abef, input);
			state->abef =
				_mm_sha256rnds2_epu32(state->abef, state->cdgh, _mm_shuffle_epi32(input, 0x0E));
			if (i < (ROUNDS - BLOCK_WORDS) / 4)
				w[i % 4] = _mm_sha256msg2_epu32(
					_mm_add_epi32(_mm_sha256msg1_epu32(w[i % 4], w[(i + 1) % 4]),
								  _mm_alignr_epi8(w[(i + 3) % 4], w[(i + 2) % 4], 4)),
					w[(i + 3) % 4]);
		}
	}
	UNROLLED
	for (int stream = 0; stream < STREAMS; stream++)
	{
		states[stream].abef = _mm_add_epi32(states[stream].abef, now[stream].abef);
		states[stream].cdgh = _mm_add_epi32(states[stream].cdgh, now[stream].cdgh);
	}
}

__attribute__((target("sha,ssse3"))) static void
hash_by_sha(const Message *messages)
{
	const int *h = (const int *) initial_state;
	ShaState states[STREAMS];
	int longest = 0;

	UNROLLED
	for (int stream = 0; stream < STREAMS; stream++)
	{
		states[stream] = (ShaState){_mm_set_epi32(h[0], h[1], h[4], h[5]),
									_mm_set_epi32(h[2], h[3], h[6], h[7])};
		longest = Max(longest, messages[stream].blocks);
	}
	for (int block = 0; block < longest; block++)
	{
		compress_by_sha(states, messages, block);
		UNROLLED
		for (int stream = 0; stream < STREAMS; stream++)
		{
			__m128i *hash = (__m128i *) messages[stream].hash;

			if (messages[stream].blocks != block + 1)
				continue;
			_mm_storeu_si128(hash, _mm_unpackhi_epi64(states[stream].abef, states[stream].cdgh));
			_mm_storeu_si128(hash + 1,
							 _mm_unpacklo_epi64(states[stream].abef, states[stream].cdgh));
		}
	}
}

/* These two also ask whether the operating system saves the wide registers. */
static bool
has_avx512(void)
{
	return __builtin_cpu_supports("avx512f");
}

static bool
has_avx2(void)
{
	return __builtin_cpu_supports("avx2");
}

static bool
has_sha(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA) &&
		   __builtin_cpu_supports("ssse3");
}

const Kernel avx512_kernel = {has_avx512, hash_by_avx512, .lanes = 16, .break_even = 4};
const Kernel sha_kernel = {has_sha, hash_by_sha, .lanes = STREAMS, .break_even = 1};
const Kernel avx2_kernel = {has_avx2, hash_by_avx2, .lanes = 8, .break_even = 3};

#else

const Kernel avx512_kernel = {0};
const Kernel sha_kernel = {0};
const Kernel avx2_kernel = {0};

#endif
