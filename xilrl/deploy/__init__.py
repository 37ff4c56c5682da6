"""Taking a controller out of Python, and keeping minions running on rig PCs."""
