"""The ways in which people arrange a table, each brought to one row a site and period."""
