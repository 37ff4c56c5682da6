"""The real-time bridge to HiL rigs, and a virtual rig to prove it on. docs/rigs.md is the manual."""
