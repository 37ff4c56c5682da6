"""RLlib's learners, fed with episodes."""
