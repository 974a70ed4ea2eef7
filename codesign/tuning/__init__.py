"""Schedule spaces, the tuners that search them, and the log. Nothing here knows of a target."""
