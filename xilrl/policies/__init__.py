"""A policy at work: from measured signals, through the network, to actions within their limits."""
