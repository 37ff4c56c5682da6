"""Tables, MDF and units, in and out."""
