"""The wire format: the schema table, checked reads and copies."""
