"""Co-simulation FMUs as plants."""
