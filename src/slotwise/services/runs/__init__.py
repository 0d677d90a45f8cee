"""Starting, cancelling and retrying runs, and reading their history."""
