"""The systems to be controlled: the interface, the built-in models and adapters for other people's."""
