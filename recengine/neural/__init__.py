"""The torch trainers. Nothing that serves a model imports this package."""
