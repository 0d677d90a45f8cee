"""Runs the `slotwise` command with a wrong clock or a short lease.

Usage: python patched_slotwise.py SKEW_S TERM_S ARGUMENT...
"""

import sys
import time


def main():
    skew_s, term_s = float(sys.argv.pop(1)), int(sys.argv.pop(1))
    true_time = time.time
    time.time = lambda: true_time() + skew_s

    from slotwise.store.cluster import lease
    from slotwise.store.db import database

    lease.TERM_S, lease.RENEW_EVERY_S = term_s, term_s / 3
    database.IDLE_TRANSACTION_LIMIT_S = term_s

    from slotwise import cli

    cli.main()


if __name__ == "__main__":
    main()
