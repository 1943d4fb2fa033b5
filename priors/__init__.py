"""One TOML file a model: each prior with its unit, source and reason."""
