"""From a config to a run: resolving it once, checking it, and starting its processes or driving it on the spot."""
