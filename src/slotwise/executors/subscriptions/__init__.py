"""Subscriptions. Tableau's API cannot send one, so Slotwise exports the view and mails it."""
