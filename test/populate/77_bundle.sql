SELECT incql.import_artifact(incql.export('bundle', 'reported'));
