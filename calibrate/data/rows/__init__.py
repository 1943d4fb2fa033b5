"""From a sheet's rows to records by site and period."""
