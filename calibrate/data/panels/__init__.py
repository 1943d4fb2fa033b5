"""From records to a panel of sites and periods, with its exposure."""
