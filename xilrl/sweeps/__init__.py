"""Sweeps. A *setting* is one value for each varied key, and a *trial* is an ordinary run of a setting with one seed.

All that a sweep knows is in its folder, as JSON and run folders. Ray only places the trials.
"""
