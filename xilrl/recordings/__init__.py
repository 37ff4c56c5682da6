"""Recordings of a controller at work, from loggers' files to samples that a network can be fitted to."""
