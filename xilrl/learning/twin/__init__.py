"""A twin of the plant, learned from its episodes, in which the agent practises. docs/transfer.md explains it."""
