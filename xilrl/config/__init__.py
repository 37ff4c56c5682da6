"""What a run is asked to do: the schema of a config, loading one, and the presets."""
