/*
 * Importing a data product in Bitol's Open Data Product Standard.
 */
#include "postgres.h"

#include "exchange/import.h"

static NodeRef
contract_named(const char *id)
{
	return node_ref("contract_artifact", NULL, id);
}

/* Names repeat, so a port is known by its direction and version too. */
static NodeRef
import_port(Import *import, NodeRef product, const Value *port, const char *direction)
{
	const char *name = required_name(port, "name");
	const char *version = member_name(port, "version");
	NodeRef node = node_ref("product_port", NULL,
							psprintf("%s/%s/%s%s%s", product.name, direction, name,
									 version ? "@" : "", version ? version : ""));

	state_node(import->artifact, node, NULL,
			   TEXTS("name", name, "version", version, "direction", direction, "type",
					 member_text(port, "type"), "contract_id", member_name(port, "contractId")));
	return node;
}

static void
import_output(Import *import, NodeRef product, const Value *port)
{
	Artifact *artifact = import->artifact;
	NodeRef node = import_port(import, product, port, "output");
	const char *contract = member_name(port, "contractId");

	state_edge(artifact, product, "produces", node);
	if (contract != NULL)
		state_edge(artifact, node, "depends_on", contract_named(contract));
	foreach_value(input, member_objects(port, "inputContracts"))
	{
		const char *id = member_name(input, "contractId");
		NodeRef consumed = contract_named(id != NULL ? id : required_name(input, "id"));
		EdgeFacts version = {.status = member_name(input, "version")};

		state_edge_with(artifact, node, "consumes", consumed, version);
		state_edge_with(artifact, product, "consumes", consumed, version);
	}
}

static void
import_product(Import *import)
{
	const Value *root = import->root;
	NodeRef product = node_ref("data_product", NULL, required_name(root, "id"));
	Artifact *artifact = import_begin(import, psprintf("product:%s", product.name),
									  "product_topology", "declared", (OptionalTime){0});

	(void) import_expected(import, root, "kind");
	import->format_version = import_expected(import, root, "apiVersion");
	if (import->format_version != NULL && strncmp(import->format_version, "v0.", 3) == 0 &&
		value_is(value_get(root, "team"), VALUE_OBJECT))
		import_note(import, "version_mismatch", "It uses members of a later version.", NULL);
	state_node(artifact, product, import_expected(import, root, "status"),
			   TEXTS("name", member_text(root, "name"), "version", member_text(root, "version"),
					 "domain", member_text(root, "domain")));
	import_state_origin(import, product);
	foreach_value(port, member_objects(root, "inputPorts"))
	{
		NodeRef node = import_port(import, product, port, "input");
		const char *contract = import_expected(import, port, "contractId");

		state_edge(artifact, product, "consumes", node);
		if (contract != NULL)
			state_edge(artifact, node, "consumes", contract_named(contract));
	}
	foreach_value(port, member_objects(root, "outputPorts"))
		import_output(import, product, port);
	foreach_value(port, member_objects(root, "managementPorts"))
		state_edge(artifact, product, "produces", import_port(import, product, port, "management"));
}

static bool
is_product(const Value *root)
{
	return member_is(root, "kind", "DataProduct");
}

const ImportFormat odps_format = {.name = "odps", .detects = is_product, .import = import_product};
