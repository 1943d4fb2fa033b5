"""The three published models."""
