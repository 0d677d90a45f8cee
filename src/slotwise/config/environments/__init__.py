"""The models of the `environments` section: one for each type, with capacity and site limits."""
