"""One folder a bundled study: its data, study file, source and caveats."""
