"""The built-in ways to reach a rig. Each needs an extra of its own."""
