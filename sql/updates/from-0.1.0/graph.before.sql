-- These have other keys now, so that a question need not read every run of a job.
DROP INDEX incql_internal.edges_downstream, incql_internal.edges_upstream,
           incql_internal.bindings_downstream, incql_internal.bindings_upstream,
           incql_internal.node_records_node_id_idx, incql_internal.node_records_name_idx;
