"""A P4 through-the-road hybrid car, whose motor torque is to be controlled."""
