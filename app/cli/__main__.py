"""`python -m app.cli`, for processes that the command starts."""

from app.cli.main import main

if __name__ == "__main__":
    main(prog_name="recengine")
