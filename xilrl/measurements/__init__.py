"""Tables as users and their tools save them."""
