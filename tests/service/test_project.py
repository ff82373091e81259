"""What the README, the Compose file and the command promise."""

import json
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from deployments import COMMAND, ROOT, clean_environment, eventually, free_port

from app.infra.database import Database
from app.infra.settings import Settings
from app.infra.tables import metadata


def run(*command, environment, **options):
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False, **options
    )


def test_the_readmes_four_calls_work_as_written(deployment):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [calls] = (block.splitlines() for block in blocks if block.startswith("curl"))
    names = {
        "URL": f"http://127.0.0.1:{deployment.port}",
        "AUTH": f"Authorization: Bearer {deployment.key}",
    }
    environment = deployment.environment | names | {"no_proxy": "*"}
    _, _, tuned, answer = (
        json.loads(run("sh", "-c", call, environment=environment, cwd=ROOT).stdout)
        for call in calls
    )
    assert (answer["modelId"], len(answer["recomms"])) == (tuned["result"]["modelId"], 5)


def test_the_compose_files_commands_pass_its_health_checks(own_deployment):
    deployment = own_deployment()
    if not deployment.redis:
        pytest.skip("the Compose file runs the RQ mode")
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    port = str(free_port())
    environment = deployment.environment | {
        "PATH": str(Path(sys.executable).parent),
        "no_proxy": "*",
    }
    for name, options in (("api", ["--port", port]), ("worker", [])):
        check = [word.replace("8000", port) for word in services[name]["healthcheck"]["test"][1:]]
        assert run(*check, environment=environment).returncode != 0
        deployment.spawn(
            *(w.replace("0.0.0.0", "127.0.0.1") for w in services[name]["command"]), *options
        )
        eventually(lambda check=check: run(*check, environment=environment).returncode == 0)


def test_the_migrations_make_the_declared_tables_and_refuse_a_later_schema(own_deployment):
    deployment = own_deployment()
    command = [COMMAND, "migrate"]
    at_once = [subprocess.Popen(command, env=deployment.environment) for _ in range(2)]
    assert [process.wait() for process in at_once] == [0, 0]
    database = Database(Settings(**deployment.settings))
    with database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    database.close()
    assert "Upgrade recengine" in run(*command, environment=deployment.environment).stderr


def test_the_generated_key_is_kept_for_its_owner_alone(tmp_path):
    first, second = (Settings(data_dir=tmp_path / "new", api_key=None) for _ in range(2))
    printed = run(COMMAND, "key", environment=clean_environment(data_dir=first.data_dir)).stdout
    assert printed.strip() == second.resolve_api_key()
    assert len(printed) > 40
    for path in (first.data_dir, first.data_dir / "api-key"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize(
    ("command", "settings", "named"),
    [
        ("serve", {"redis_url": "redis://127.0.0.1:1"}, "RECENGINE_API_KEY"),
        ("worker", {}, "RECENGINE_REDIS_URL"),
        ("migrate", {"database_url": "mysql://me:hunter2@127.0.0.1:1/x"}, "RECENGINE_DATABASE_URL"),
        ("migrate", {"database_url": "postgresql://me:hunter2@127.0.0.1:1/x"}, "refused"),
        ("key", {"lease_seconds": "soon"}, "RECENGINE_LEASE_SECONDS"),
    ],
    ids=range(5),
)
def test_a_wrong_setting_is_named_without_a_traceback_or_password(
    tmp_path, command, settings, named
):
    ended = run(
        COMMAND, command, environment=clean_environment(data_dir=tmp_path, **settings), timeout=100
    )
    assert ended.returncode == 1
    assert named in ended.stderr
    assert "Traceback" not in ended.stderr
    assert "hunter2" not in ended.stderr


def test_every_link_in_the_docs_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+\.md)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
