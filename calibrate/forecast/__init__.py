"""Predictive bands and scenarios."""
