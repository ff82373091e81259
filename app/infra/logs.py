"""Logging, set up alike in every process."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for package in ("app", "workers"):
        logging.getLogger(package).setLevel(logging.INFO)
