"""Follows a plan from a file to its table. Where the plan does not say, it stops."""
