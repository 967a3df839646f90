"""Files, bundles and streams, turned into validated graphs."""
