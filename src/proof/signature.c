/*
 * Ed25519, with the private key in a file that the server reads.
 *
 * The key is only ever in OpenSSL's memory, and only during one call. Nothing between making an
 * OpenSSL object and freeing it can raise an error.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include "fmgr.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "common/compat.h"
#include "common/errors.h"
#include "proof/signature.h"
#include "proof/values.h"

#define PUBLIC_KEY_BYTES 32
#define SIGNATURE_BYTES 64

static char *signing_key_file;

void
signature_define_settings(void)
{
	DefineCustomStringVariable(
		"incql.signing_key_file", "The Ed25519 private key that signs for this database.",
		"A PEM file that only the server's user can read. Empty for none.", &signing_key_file, "",
		PGC_SUSET, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
}

static void
refuse_key_file(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_INCQL_SIGNING_KEY),
			errmsg("cannot use the key in incql.signing_key_file"), errdetail("%s", reason),
			errhint("Make one with \"openssl genpkey -algorithm ed25519\", owned by the server's "
					"user, with mode 0600."));
}

/* Without this, OpenSSL would ask for a passphrase at the server's terminal. */
static int
no_passphrase(char *buffer, int size, int writing, void *argument)
{
	return -1;
}

/* Takes the key's public half. Frees the key and returns NULL unless it is an Ed25519 one. */
static EVP_PKEY *
only_ed25519(EVP_PKEY *key, uint8 *public_key)
{
	size_t length = PUBLIC_KEY_BYTES;

	if (key != NULL && EVP_PKEY_id(key) == EVP_PKEY_ED25519 &&
		EVP_PKEY_get_raw_public_key(key, public_key, &length) == 1)
		return key;
	EVP_PKEY_free(key);
	ERR_clear_error();
	return NULL;
}

/* The rules on the file's owner and mode are those for ssl_key_file. */
static EVP_PKEY *
load_private_key(uint8 *public_key)
{
	struct stat status;

	if (stat(signing_key_file, &status) != 0)
		refuse_key_file(psprintf("It cannot be reached: %m."));
	if (!S_ISREG(status.st_mode))
		refuse_key_file("It is not a regular file.");
	if (status.st_uid != geteuid() && status.st_uid != 0)
		refuse_key_file("It belongs to neither the server's user nor root.");
	if (status.st_mode & (status.st_uid == 0 ? S_IWGRP | S_IXGRP | S_IRWXO : S_IRWXG | S_IRWXO))
		refuse_key_file("Its group or others have access to it.");

	FILE *file = AllocateFile(signing_key_file, PG_BINARY_R);

	if (file == NULL)
		refuse_key_file(psprintf("It cannot be opened: %m."));

	EVP_PKEY *key = only_ed25519(PEM_read_PrivateKey(file, NULL, no_passphrase, NULL), public_key);

	FreeFile(file);
	if (key == NULL)
		refuse_key_file("It is not an unencrypted Ed25519 private key in PEM.");
	return key;
}

PG_FUNCTION_INFO_V1(incql_own_public_key);
Datum
incql_own_public_key(PG_FUNCTION_ARGS)
{
	uint8 public_key[PUBLIC_KEY_BYTES];

	if (signing_key_file[0] == '\0')
		PG_RETURN_NULL();
	EVP_PKEY_free(load_private_key(public_key));
	PG_RETURN_BYTEA_P(bytes_to_bytea(public_key, PUBLIC_KEY_BYTES));
}

/* The public key and then the signature, from one reading of the file. NULL without a key. */
PG_FUNCTION_INFO_V1(incql_sign);
Datum
incql_sign(PG_FUNCTION_ARGS)
{
	bytea *message = PG_GETARG_BYTEA_PP(0);
	uint8 result[PUBLIC_KEY_BYTES + SIGNATURE_BYTES];
	size_t length = SIGNATURE_BYTES;

	if (signing_key_file[0] == '\0')
		PG_RETURN_NULL();

	EVP_PKEY *key = load_private_key(result);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_signed =
		context != NULL && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
		EVP_DigestSign(context, result + PUBLIC_KEY_BYTES, &length, (uint8 *) VARDATA_ANY(message),
					   VARSIZE_ANY_EXHDR(message)) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	ERR_clear_error();
	if (!is_signed)
		elog(ERROR, "OpenSSL could not sign");
	PG_RETURN_BYTEA_P(bytes_to_bytea(result, sizeof(result)));
}

PG_FUNCTION_INFO_V1(incql_signature_holds);
Datum
incql_signature_holds(PG_FUNCTION_ARGS)
{
	bytea *public_key = PG_GETARG_BYTEA_PP(0);
	bytea *message = PG_GETARG_BYTEA_PP(1);
	bytea *signature = PG_GETARG_BYTEA_PP(2);
	EVP_PKEY *key = EVP_PKEY_new_raw_public_key(
		EVP_PKEY_ED25519, NULL, (uint8 *) VARDATA_ANY(public_key), VARSIZE_ANY_EXHDR(public_key));
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool holds =
		key != NULL && context != NULL &&
		EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
		EVP_DigestVerify(context, (uint8 *) VARDATA_ANY(signature), VARSIZE_ANY_EXHDR(signature),
						 (uint8 *) VARDATA_ANY(message), VARSIZE_ANY_EXHDR(message)) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	ERR_clear_error();
	PG_RETURN_BOOL(holds);
}

/* NULL unless the text is an Ed25519 public key in PEM. */
PG_FUNCTION_INFO_V1(incql_public_key_from_pem);
Datum
incql_public_key_from_pem(PG_FUNCTION_ARGS)
{
	text *pem = PG_GETARG_TEXT_PP(0);
	uint8 public_key[PUBLIC_KEY_BYTES];
	BIO *source = BIO_new_mem_buf(VARDATA_ANY(pem), (int) VARSIZE_ANY_EXHDR(pem));
	EVP_PKEY *key = only_ed25519(
		source != NULL ? PEM_read_bio_PUBKEY(source, NULL, no_passphrase, NULL) : NULL, public_key);

	BIO_free(source);
	if (key == NULL)
		PG_RETURN_NULL();
	EVP_PKEY_free(key);
	PG_RETURN_BYTEA_P(bytes_to_bytea(public_key, PUBLIC_KEY_BYTES));
}
