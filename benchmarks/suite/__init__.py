"""Eight control tasks, on which xilrl's defaults meet a tuned controller and Stable-Baselines3."""
