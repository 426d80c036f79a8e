"""The coordinator's command: authoring, rehearsal, pooling and the report."""
