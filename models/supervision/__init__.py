"""The supervision model."""
