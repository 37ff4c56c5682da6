"""What master and minion agree on: the data they exchange, its encoding and the link that carries it."""
