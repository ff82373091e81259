"""The `recengine` command."""
