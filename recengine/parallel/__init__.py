"""Running one function over many parts, on threads or worker processes."""
