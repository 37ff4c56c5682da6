"""Drive cycles: the built-in ones and users' files."""
