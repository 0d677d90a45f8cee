"""The import, cutover and rollback commands of `slotwise tableau`."""
