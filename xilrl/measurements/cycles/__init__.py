"""Drive cycles from users' files."""
