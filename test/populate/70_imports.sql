SELECT incql.import_artifact('{"kind": "DataContract", "id": "kept", "schema": [
    {"name": "kept", "properties": [{"name": "id", "required": true}]}]}');
SELECT incql.declare_binding('contract:kept', 'kept', 'public.kept');
