"""Ranking, budgets and the value of information."""
