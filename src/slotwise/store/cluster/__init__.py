"""How nodes coordinate: the lease, heartbeats and the leader's inbox."""
