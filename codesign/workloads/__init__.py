"""Built-in networks and file readers."""
