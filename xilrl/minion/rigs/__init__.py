"""The real-time bridge to HiL rigs. docs/rigs.md is the manual."""
