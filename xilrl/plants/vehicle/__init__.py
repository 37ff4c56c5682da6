"""What all cars share: the road, the body, the driver and the choice of gear."""
