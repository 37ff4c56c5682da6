"""Any plant as a rig in a process of its own, reached only through XCP and CAN. docs/virtual-rig.md is the manual."""
