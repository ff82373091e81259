"""The service: HTTP routes and commands, the use cases behind them, and their storage."""
