"""The contagion model."""
