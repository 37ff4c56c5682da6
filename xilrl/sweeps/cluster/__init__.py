"""Minions on a Ray cluster, and the connection that sweeps share with them."""
