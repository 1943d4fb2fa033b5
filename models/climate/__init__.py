"""The climate model."""
