"""Makes the plan by which a file is read: every guess, with its reason, and every question."""
