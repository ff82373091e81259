"""Runs the tests inside Recombee's Node client against a new server, over TLS, and counts them.

Usage: python -m benchmarks.recombee_suite [--packages FOLDER] [--grep TEXT]

Those tests name Recombee's own host and reset the database: never run them without this launcher.
"""

import argparse
import json
import os
import re
import secrets
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import trustme

PACKAGES = ["recombee-api-client@6.3.0", "mocha@10.2.0", "chai@3.5.0"]  # the client's own choices

# The first pattern that matches a test file's name decides.
UNSUPPORTED = {
    "Segmentations": "segment",
    "Synonyms": "synonym",
    "Search": "search",
    "Series": "series",
    "Composite": "composite",
}
SUPPORTED = {
    "Recommendations": "recommend",
    "Interactions": "view|purchase|rating|cart|bookmark",
    "Properties and values": "propert|values",
    "Items and users": "item|user",
    "Scenarios": "scenario",
}
_UNSUPPORTED_PATH = re.compile(
    r"^/(segmentations|synonyms|search|series)/|/(composite|item-segments)/"
)


def family_of(test: dict[str, Any]) -> str:
    name = Path(test["file"]).name
    return next(f for f, pattern in (UNSUPPORTED | SUPPORTED).items() if re.search(pattern, name))


@contextmanager
def serving(folder: Path) -> Iterator[dict[str, str]]:
    """A server with one dataset. Gives the variables that lead the tests to it."""
    authority, certificate = trustme.CA(), folder / "server.pem"
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    key = secrets.token_hex()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RECENGINE_")}
    environment |= {"RECENGINE_DATA_DIR": str(folder / "data"), "RECENGINE_API_KEY": key}
    options = ["--port", port, "--tls-cert", certificate, "--tls-key", certificate]
    api = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"authorization": f"Bearer {key}"},
        verify=ssl.create_default_context(cafile=folder / "authority.pem"),
        trust_env=False,
    )
    command = [sys.executable, "-m", "app.cli", "serve", *options]
    with subprocess.Popen(command, env=environment) as server:
        try:
            with api:
                _wait_for(api, server)
                dataset = api.post("/v1/datasets", json={"id": "suite"}).raise_for_status().json()
            yield {
                "DB_ID": dataset["id"],
                "PRIVATE_TOKEN": dataset["privateToken"],
                "NODE_EXTRA_CA_CERTS": str(folder / "authority.pem"),
                "SUITE_PORT": port,
                # Should the hook ever not load, this makes the tests' client refuse its region.
                "RAPI_URI": f"127.0.0.1:{port}",
            }
        finally:
            server.terminate()


def _wait_for(api: httpx.Client, server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if api.get("/ready").is_success:
                return
        time.sleep(0.1)
    sys.exit("The server did not start.")


def run_tests(packages: Path, folder: Path, grep: str) -> tuple[dict[str, Any], list[Any]]:
    """Mocha's report, and the path and status of every request."""
    modules = packages.resolve() / "node_modules"
    client, report, answers = modules / "recombee-api-client", folder / "report", folder / "answers"
    command = [
        *("node", modules / "mocha/bin/mocha.js", "--no-config", "--no-package", "--exit"),
        *("--require", Path(__file__).resolve().with_name("recombee_suite_hook.cjs")),
        *("--reporter", "json", "--reporter-option", f"output={report}", "--grep", grep),
        client / "test",
    ]
    environment = {"PATH": os.environ["PATH"], "SUITE_CLIENT": client, "SUITE_ANSWERS": answers}
    with serving(folder) as server:
        subprocess.run(command, env=environment | server, check=False)
    if not (report.exists() and answers.exists()):
        sys.exit("No test ran.")
    return json.loads(report.read_text()), list(map(json.loads, answers.read_text().splitlines()))


def summarise(report: dict[str, Any], answers: list[Any]) -> list[str]:
    """Prints the counts, and returns whatever is wrong."""
    ran, passed = (Counter(map(family_of, report[part])) for part in ("tests", "passes"))
    print("| Family | Tests | Passed |\n| --- | ---: | ---: |")
    for family in SUPPORTED | UNSUPPORTED:
        label = family if family in SUPPORTED else f"{family} (unsupported)"
        print(f"| {label} | {ran[family]} | {passed[family]} |")
    refused = sum(status == 501 for _, status in answers)
    print(f"\n{len(answers):,} requests and batch entries, of which {refused:,} got 501.")
    faults = [
        f"{Path(test['file']).name}: {test['fullTitle']}: {test['err']['message']}"
        for test in report["failures"]
        if family_of(test) in SUPPORTED
    ]
    return faults + [
        f"{path} got {status}"
        for path, status in answers
        if status == 500 or (status == 501) != bool(_UNSUPPORTED_PATH.search(path))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--packages",
        type=Path,
        help="a folder whose node_modules has the client, mocha and chai (default: install them)",
    )
    parser.add_argument("--grep", default=".", help="run only the tests whose titles match")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if arguments.packages is None:
            quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run(["npm", "install", "--prefix", folder, *quietly, *PACKAGES], check=True)
        faults = summarise(*run_tests(arguments.packages or folder, folder, arguments.grep))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
