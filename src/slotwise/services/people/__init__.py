"""Who someone is: accounts, signing in, sessions and API clients."""
