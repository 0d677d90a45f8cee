"""One node among several: the lease, the leader's loop, and reports between nodes."""
