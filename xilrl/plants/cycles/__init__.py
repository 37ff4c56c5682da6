"""The built-in drive cycles, and finding any cycle by its name or its file."""
