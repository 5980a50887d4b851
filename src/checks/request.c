/*
 * What a caller of verify() or submit() asks for.
 */
#include "postgres.h"

#include "checks/request.h"
#include "common/arguments.h"
#include "common/relations.h"
#include "compare/options.h"

Request
request_from_arguments(FunctionCallInfo fcinfo, int source, int assurance)
{
	Request request = {
		.assertion = required_text(fcinfo, 0, "assertion"),
		.definition.key = optional_texts(fcinfo, source + 2, "key"),
		.has_key = !PG_ARGISNULL(source + 2),
		.definition.partition_by = optional_texts(fcinfo, source + 3, "partition_by"),
		.has_partition_by = !PG_ARGISNULL(source + 3),
		.options = optional_jsonb(fcinfo, source + 4),
		.assurance =
			PG_ARGISNULL(assurance) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(assurance)),
		.profile = optional_text(fcinfo, 7)};

	require_valid(PG_ARGISNULL(source) == PG_ARGISNULL(source + 1), "source and target go together",
				  "Only one of them is given.",
				  "Give both, or neither to run the assertion again.");
	for_each_side(side)
		if (!PG_ARGISNULL(source))
			request.definition.relations[side] = qualified_name(PG_GETARG_OID(source + side));
	return request;
}

RunOptions
request_options_among(const Request *request, const char *kind, const char *const *taken)
{
	Options options = options_parse(request->options);
	const char *other = request->has_key					   ? "key"
						: request->has_partition_by			   ? "partition_by"
						: request->profile != NULL			   ? "profile"
						: !options_are_empty(options.equality) ? "equality options"
						: request->is_for_set				   ? NULL
						: request->assurance != LABEL_NONE	   ? "assurance"
														   : options_other_than(options.run, taken);
	JsonBuilder kept = {0};

	if (other != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is %s, which takes no %s", request->assertion, kind, other),
				errdetail("It is run again as it was declared."), errhint("Leave that out."));
	json_begin_object(&kept, NULL);
	for (; *taken != NULL; taken++)
		json_add_value(&kept, *taken, json_get(json_root(options.run), *taken));
	return run_options_parse(json_finish(&kept));
}
