"""Sobol, Morris, one-at-a-time, factorial and Shapley analysis."""
