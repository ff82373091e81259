"""The torch trainers. Nothing that serves a model imports this package."""

import os

# Read when torch loads. By default its threads spin while they wait for each other, which makes
# training many times slower as soon as another process, such as the API, wants one of the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
