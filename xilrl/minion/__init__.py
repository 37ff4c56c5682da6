"""The side that runs plants: it takes jobs from a master and returns episodes."""
