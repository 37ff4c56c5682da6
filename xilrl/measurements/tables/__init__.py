"""Tables as users and their tools save them. Nothing here knows what the columns mean."""
