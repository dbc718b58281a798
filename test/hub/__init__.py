"""Models from the hub, tried against a server on the loopback."""
