/*
 * SHA-256 with one message in each lane of a vector. It is the standard's arithmetic as it stands,
 * on the compiler's vector types.
 *
 * sha256_x86.c includes this once for each width. It defines LANES_FUNCTION, for LANES messages,
 * compiled for LANES_TARGET.
 */

#define ROTATE(x, bits) ((x) >> (bits) | (x) << (32 - (bits)))

__attribute__((target(LANES_TARGET))) static void
LANES_FUNCTION(const Message *messages)
{
	/* One word of every lane. It is filled and emptied eight lanes at a time. */
	typedef uint32 Vector __attribute__((vector_size(LANES * sizeof(uint32))));
	typedef union
	{
		Vector all;
		__m256i eights[LANES / 8];
	} Word;

	Word state[STATE_WORDS];
	int shortest = messages[0].blocks;
	int longest = messages[0].blocks;

	for (int lane = 1; lane < LANES; lane++)
	{
		shortest = Min(shortest, messages[lane].blocks);
		longest = Max(longest, messages[lane].blocks);
	}
	UNROLLED
	for (int i = 0; i < STATE_WORDS; i++)
		state[i].all = (Vector){0} + initial_state[i];

	for (int block = 0; block < longest; block++)
	{
		Word w[BLOCK_WORDS];
		__m256i square[8];

		UNROLLED
		for (int part = 0; part < LANES / 8 * 2; part++)
		{
			const Message *eight = messages + part / 2 * 8;

			UNROLLED
			for (int i = 0; i < 8; i++)
				square[i] = _mm256_shuffle_epi8(
					_mm256_loadu_si256((const __m256i *) block_of(&eight[i], block) + part % 2),
					_mm256_broadcastsi128_si256(SWAP_WORD_BYTES));
			transpose(square);
			UNROLLED
			for (int i = 0; i < 8; i++)
				w[part % 2 * 8 + i].eights[part / 2] = square[i];
		}

		Vector a = state[0].all, b = state[1].all, c = state[2].all, d = state[3].all;
		Vector e = state[4].all, f = state[5].all, g = state[6].all, h = state[7].all;

		for (int first = 0; first < ROUNDS; first += BLOCK_WORDS)
		{
			UNROLLED
			for (int i = 0; i < BLOCK_WORDS; i++)
			{
				if (first > 0)
				{
					Vector early = w[(i + 1) % BLOCK_WORDS].all;
					Vector late = w[(i + 14) % BLOCK_WORDS].all;

					w[i].all += (ROTATE(early, 7) ^ ROTATE(early, 18) ^ early >> 3) +
								w[(i + 9) % BLOCK_WORDS].all +
								(ROTATE(late, 17) ^ ROTATE(late, 19) ^ late >> 10);
				}

				Vector t1 = h + round_constants[first + i] + w[i].all + (g ^ (e & (f ^ g))) +
							(ROTATE(e, 6) ^ ROTATE(e, 11) ^ ROTATE(e, 25));
				Vector t2 =
					(ROTATE(a, 2) ^ ROTATE(a, 13) ^ ROTATE(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));

				h = g, g = f, f = e, e = d + t1;
				d = c, c = b, b = a, a = t1 + t2;
			}
		}
		state[0].all += a, state[1].all += b, state[2].all += c, state[3].all += d;
		state[4].all += e, state[5].all += f, state[6].all += g, state[7].all += h;

		for (int first = 0; block + 1 >= shortest && first < LANES; first += 8)
		{
			/* A RowHash has the words in pairs, the earlier one above the later. */
			UNROLLED
			for (int i = 0; i < STATE_WORDS; i++)
				square[i] = state[i ^ 1].eights[first / 8];
			transpose(square);
			UNROLLED
			for (int i = 0; i < 8; i++)
				if (messages[first + i].blocks == block + 1)
					_mm256_storeu_si256((__m256i *) messages[first + i].hash, square[i]);
		}
	}
}

#undef ROTATE
#undef LANES
#undef LANES_TARGET
#undef LANES_FUNCTION
