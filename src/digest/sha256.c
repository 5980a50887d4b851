/*
 * Choosing a way to compute SHA-256, and sharing a batch's messages out among its lanes.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "digest/sha256_kernels.h"

/* Messages with more blocks than this are not told apart by length. */
#define LENGTH_CLASSES 32

/* The quickest first. */
typedef enum HashMethod
{
	HASH_AUTO,
	HASH_AVX512,
	HASH_SHA,
	HASH_AVX2,
	HASH_OPENSSL_BLOCKS,
	HASH_OPENSSL,
} HashMethod;

static const struct config_enum_entry method_names[] = {
	{"auto", HASH_AUTO, false},
	{"avx512", HASH_AVX512, false},
	{"sha", HASH_SHA, false},
	{"avx2", HASH_AVX2, false},
	{"openssl_blocks", HASH_OPENSSL_BLOCKS, false},
	{"openssl", HASH_OPENSSL, false},
	{NULL, 0, false},
};

static const Kernel *const kernels[] = {
	[HASH_AVX512] = &avx512_kernel,	  [HASH_SHA] = &sha_kernel,
	[HASH_AVX2] = &avx2_kernel,		  [HASH_OPENSSL_BLOCKS] = &openssl_blocks_kernel,
	[HASH_OPENSSL] = &openssl_kernel,
};

static int hash_method = HASH_AUTO;

/* What the setting comes to; NULL until the first hash. */
static const Kernel *for_many;
static const Kernel *for_one;

static bool
may_use(HashMethod method)
{
	const Kernel *kernel = kernels[method];

	return kernel->hash != NULL && (kernel->is_supported == NULL || kernel->is_supported()) &&
		   (method == HASH_OPENSSL || !openssl_is_in_fips_mode());
}

static const Kernel *
quickest_kernel(int busy_lanes)
{
	HashMethod method = HASH_AUTO + 1;

	while (kernels[method]->break_even > busy_lanes || !may_use(method))
		method++;
	return kernels[method];
}

static void
choose_kernels(void)
{
	for_many = hash_method == HASH_AUTO ? quickest_kernel(MOST_LANES) : kernels[hash_method];
	for_one = hash_method == HASH_AUTO ? quickest_kernel(1) : kernels[hash_method];
}

static bool
check_method(int *method, void **extra, GucSource source)
{
	if (*method == HASH_AUTO || may_use(*method))
		return true;
	GUC_check_errdetail("%s", openssl_is_in_fips_mode()
								  ? "In FIPS mode, only \"openssl\" may hash."
								  : "This processor, or this build of OpenSSL, does not have it.");
	GUC_check_errhint("\"auto\" chooses the quickest method that there is.");
	return false;
}

static void
assign_method(int method, void *extra)
{
	for_many = for_one = NULL;
}

void
sha256_define_settings(void)
{
	DefineCustomEnumVariable("incql.hash_method", "How the SHA-256 hashes of rows are computed.",
							 "Every method gives the same hashes.", &hash_method, HASH_AUTO,
							 method_names, PGC_USERSET, 0, check_method, assign_method, NULL);
}

static inline Message
message_at(const char *bytes, int length, RowHash *hash)
{
	return (Message){bytes, length, sha256_padded_length(length) / SHA256_BLOCK_BYTES, hash};
}

/* Spare lanes repeat the last message. */
static void
hash_in_some_lanes(const Kernel *kernel, const Message *messages, int count)
{
	Message lanes[MOST_LANES];

	for (int lane = 0; lane < kernel->lanes; lane++)
		lanes[lane] = messages[Min(lane, count - 1)];
	kernel->hash(lanes);
}

static void
hash_side_by_side(const Message *messages, int count)
{
	int64 blocks = 0;
	int64 longest = 0;

	for (int i = 0; i < count; i++)
	{
		blocks += messages[i].blocks;
		longest = Max(longest, messages[i].blocks);
	}
	if (blocks < longest * for_many->break_even && for_one != for_many)
		for (int i = 0; i < count; i++)
			hash_in_some_lanes(for_one, &messages[i], 1);
	else if (count < for_many->lanes)
		hash_in_some_lanes(for_many, messages, count);
	else
		for_many->hash(messages);
}

static inline int
length_class(const Message *message)
{
	return Min(message->blocks, LENGTH_CLASSES) - 1;
}

/* Lanes wait for the longest message among them, so like must go with like. */
static void
sort_by_length(const Message *messages, int count, Message *sorted)
{
	int starts[LENGTH_CLASSES + 1] = {0};

	for (int i = 0; i < count; i++)
		starts[length_class(&messages[i]) + 1]++;
	for (int i = 1; i < LENGTH_CLASSES; i++)
		starts[i] += starts[i - 1];
	for (int i = 0; i < count; i++)
		sorted[starts[length_class(&messages[i])]++] = messages[i];
}

void
hash_batch_init(HashBatch *batch)
{
	initStringInfo(&batch->text);
	batch->begun = batch->count = 0;
}

int
hash_batch_run(HashBatch *batch)
{
	Message given[BATCH_MESSAGES];
	Message sorted[BATCH_MESSAGES];
	const char *bytes = batch->text.data;
	int count = batch->count;
	bool lengths_differ = false;

	if (unlikely(for_many == NULL))
		choose_kernels();
	for (int i = 0; i < count; i++)
	{
		given[i] = message_at(bytes, batch->lengths[i], &batch->hashes[i]);
		bytes += (Size) given[i].blocks * SHA256_BLOCK_BYTES;
		lengths_differ |= given[i].blocks != given[0].blocks;
	}
	if (lengths_differ)
		sort_by_length(given, count, sorted);
	for (int first = 0; first < count; first += for_many->lanes)
		hash_side_by_side((lengths_differ ? sorted : given) + first,
						  Min(count - first, for_many->lanes));
	batch->text.len = batch->begun = batch->count = 0;
	return count;
}

RowHash
hash_row(StringInfo row)
{
	RowHash hash;

	if (unlikely(for_one == NULL))
		choose_kernels();
	sha256_pad(row, row->len);

	Message message = message_at(row->data, row->len, &hash);

	hash_in_some_lanes(for_one, &message, 1);
	return hash;
}
