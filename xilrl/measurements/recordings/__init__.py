"""Recordings of a controller at work, from loggers' files to rows at its sample time."""
