"""Words and pictures for the findings: the report, the review, and what the other screens share."""
