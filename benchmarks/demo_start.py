"""Seconds until `recengine demo` shows recommendations, after installation and later.

python -m benchmarks.demo_start
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PACKAGES = ("app", "migrations", "recengine", "workers")
RUNS = ("First run", "Second run", "Third run")


def seconds_to_recommend(folder: Path) -> float:
    environment = {name: value for name, value in os.environ.items() if "RECENGINE" not in name}
    for name in ("NUMBA_CACHE_DIR", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        environment.pop(name, None)
    environment |= {"PYTHONPATH": str(folder), "RECENGINE_DATA_DIR": str(folder / "data")}
    command = [sys.executable, "-u", "-P", "-m", "app.cli", "demo", "--exit"]
    started = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        shown = [time.perf_counter() for line in demo.stdout or () if "recommended:" in line]
    if demo.returncode or not shown:
        raise SystemExit("The demo failed.")
    return shown[-1] - started


def main() -> None:
    """A copy of the packages has neither bytecode nor compiled kernels."""
    root = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        for package in PACKAGES:
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(root / package, Path(folder, package), ignore=compiled)
        for run in RUNS:
            print(f"{run}: {seconds_to_recommend(Path(folder)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
