"""A 2.0 L turbo diesel in a D-segment car, whose high-pressure EGR valve is to be controlled."""
