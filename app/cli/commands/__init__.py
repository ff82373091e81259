"""The client commands: each is a few calls to a running service."""
