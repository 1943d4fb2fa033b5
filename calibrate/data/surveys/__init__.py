"""Questionnaires, and the scores of their constructs."""
