"""The evidence on which an agent is signed off, from a simulated plant."""
