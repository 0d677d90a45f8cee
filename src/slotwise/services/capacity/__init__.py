"""How slots and daily hours are used: now, in the past, and in the forecast."""
