"""Who may use Slotwise."""
