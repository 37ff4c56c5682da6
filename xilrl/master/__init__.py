"""The side that learns: it hands out jobs and turns episodes into policies."""
