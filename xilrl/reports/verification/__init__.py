"""The page of `xilrl verify`."""
