"""The client commands, called in this process against a real server."""

import json
import os
import pty
import re
import signal
import ssl
import subprocess
import sys
import threading
import uuid
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import ANY

import click
import httpx
import pyarrow.parquet as pq
import pytest
import trustme
from click.testing import CliRunner
from deployments import COMMAND, ROOT, Postgres, clean_environment, eventually, free_port
from shops import ids, two_tastes

from app.cli import following, progress, transfers
from app.cli.client import Client
from app.cli.commands.tuning import dataset_named_after
from app.cli.main import main
from recengine.data.catalogue import CatalogueOptions

# A client cannot tell the two modes apart.
pytestmark = pytest.mark.parametrize("postgres", ["embedded"], indirect=True, scope="session")

QUICK = ("--algorithm", "als", "--strategy", "random", "--trials", "2", "--space", "factors=4")
ENDLESS = {"algorithms": ["als"], "strategy": "random", "budget": {"seconds": 600}}
NASTY = "\x1b[2J\x9b31m[bold]:smile:\u202e"


class Cli:
    def __init__(self, deployment):
        self.settings = {"url": f"http://127.0.0.1:{deployment.port}", "api_key": deployment.key}

    def __call__(self, *words, code=0, stdin=None, **settings):
        named = {
            f"RECENGINE_{k.upper()}": v and str(v) for k, v in (self.settings | settings).items()
        }
        ended = CliRunner().invoke(
            main, list(map(str, words)), stdin, named, catch_exceptions=False, color=True
        )
        assert ended.exit_code == code, ended.output
        return ended

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def start(self, *words, **streams):
        environment = clean_environment(**self.settings) | {"TERM": "xterm", "COLUMNS": "100"}
        return subprocess.Popen([COMMAND, *map(str, words)], env=environment, **streams)


@pytest.fixture(scope="module")
def cli(deployment):
    return Cli(deployment)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp(uuid.uuid4().hex[:8])
    (folder / "events.csv").write_text(two_tastes())
    titles = "".join(f"{g}{n};Thé {g}{n}{NASTY};{n}\n" for g in "AB" for n in range(20))
    (folder / "items.csv").write_text("item_id;title;price\n" + titles, encoding="utf-16")
    (folder / "users.csv").write_text("user_id,age\na0,30\n")
    return folder


@pytest.fixture(scope="module")
def tuned(cli, files):
    """The job of a first `recengine tune`. Tests leave its dataset as they find it."""
    catalogues = "--items", files / "items.csv", "--users", files / "users.csv"
    return cli.json(
        "tune", files / "events.csv", *catalogues, "--items-option", "encoding=utf-16", *QUICK
    )


@pytest.fixture
def stranger():
    """Another program on a port, which answers with the `replies` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.keys.append(self.headers["authorization"])
            status, body = server.replies.pop(0)
            self.send_response(status)
            self.send_header("content-length", server.length or len(body))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.keys = f"http://127.0.0.1:{server.server_port}", []
        server.length = None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def all_commands(group=main, words=()):
    for name, command in group.commands.items():
        yield (*words, name)
        if isinstance(command, click.Group):
            yield from all_commands(command, (*words, name))


def test_tune_leads_from_files_to_recommendations(cli, api, files, tuned):
    dataset, model = tuned["dataset"], tuned["result"]["modelId"]
    assert dataset == f"{files.name}-events"
    assert [job["request"]["kind"] for job in tuned["imports"]] == [
        "interactions",
        "items",
        "users",
    ]
    answer = cli.json("recommend", dataset, "a0", "--count", 3)
    direct = api.ok("GET", f"/{dataset}/recomms/users/a0/items/?count=3")
    assert (answer["modelId"], ids(answer)) == (model, ids(direct))
    printed = cli("recommend", dataset, "a0", "--count", 3).stdout.splitlines()
    assert [line.split()[1:4] for line in printed[1:]] == [[i, "Thé", ANY] for i in ids(direct)]


def test_a_report_gives_the_winners_figures_beside_popularity(cli, tuned):
    report, result = cli("jobs", "follow", tuned["id"]).stdout, tuned["result"]
    model, popularity = (result["test"][name]["ndcg@10"] for name in ("model", "popularity"))
    assert re.search(rf"^ndcg@10 +{model:.4f} +{popularity:.4f}$", report, re.MULTILINE)
    assert f"recengine recommend {tuned['dataset']} USER" in report
    assert report in cli("jobs", "show", tuned["id"]).stdout
    header, best = cli("jobs", "trials", tuned["id"], "--best", 1).stdout.splitlines()
    assert (header.split()[2], int(best.split()[0])) == ("ndcg@10", result["bestTrial"])


def test_options_override_a_plan_and_reach_the_job(cli, shop, tmp_path):
    shop.upload(two_tastes())
    plan = {"budget": {"trials": 9, "seconds": 50}, "space": {"iterations": 1}, "seed": 4}
    (tmp_path / "plan").write_text(json.dumps(plan))
    options = "--split", "random", "--set", "split.share=0.2", "--seed", 0, "--metric", "recall@5"
    options += "--set", "tradeOff=coverage@5"
    job = cli.json("tune", "--dataset", shop.id, "--plan", tmp_path / "plan", *QUICK, *options)
    assert job["request"] == {
        "algorithms": ["als"],
        "strategy": "random",
        "budget": {"trials": 2, "seconds": 50},
        "space": {"iterations": 1, "factors": 4},
        "split": {"method": "random", "share": 0.2},
        "metric": "recall@5",
        "tradeOff": "coverage@5",
        "seed": 0,
    }
    front = re.search("front: recengine (.*)", cli("jobs", "show", job["id"]).stdout)[1]
    assert cli(*front.split()).stdout.split()[2:4] == ["recall@5", "coverage@5"]


def test_files_of_one_name_in_two_folders_make_two_datasets(postgres, tmp_path):
    paths = ["a/events.csv", "b/events.csv", "店/注文.csv", "店/在庫.csv", f"{'x' * 99}/_.csv"]
    names = {dataset_named_after(tmp_path / path) for path in paths}
    assert len(names) == len(paths)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", name) for name in names)


def test_a_private_token_and_a_pipe_are_enough_to_tune(cli, shop):
    options = {"stdin": two_tastes(), "api_key": shop.private_token}
    assert "480 interactions" in cli("tune", "-", "--dataset", shop.id, *QUICK, **options).stderr
    assert shop.describe()["activeModel"]


def test_a_failed_import_exits_with_3_and_names_the_option_to_set(cli, shop):
    words, table = ("tune", "-", "--dataset", shop.id, "--json"), "who,what\nann,tea\n"
    ended = cli(*words, stdin=table, code=3)
    assert json.loads(ended.stdout)["status"] == "failed"
    assert "--user-column" in ended.stderr
    ended = cli(*words[:1], *words[2:], "--items", "-", stdin="1,2.5\n2,3.5\n", code=3)
    assert ("--items-option header=" in ended.stderr, "--header" in ended.stderr) == (True, False)
    cli("imports", "add", shop.id, "-", "--user-column=who", "--item-column=what", stdin=table)
    assert shop.counts() == (1, 1, 1)


def test_models_are_trained_promoted_rolled_back_and_deleted(cli, shop):
    shop.upload(
        "user,item,rating\n" + "".join(f"u{n % 7},i{n % 5},{n % 5 + 1}\n" for n in range(30))
    )
    first = cli.json("train", shop.id, "popular")["result"]["modelId"]
    report = cli("train", shop.id, "biased-mf", "factors=2").stdout
    assert "factors=2" in report
    [second] = (m["id"] for m in cli.json("models", "list", shop.id) if not m["active"])
    cli(*re.search("recengine (models promote .*)", report)[1].split())
    assert f"*  {second}" in cli("models", "list", shop.id).stdout
    assert "biased-mf" in cli("models", "show", shop.id, second).stdout
    _, low, high = cli("predict", shop.id, "u0", "i0", "i4").stdout.splitlines()
    assert float(low.split()[1]) < float(high.split()[1])
    report = cli("models", "rollback", shop.id).stdout
    assert first in report
    assert cli.json("freshness", "show", shop.id)["keepRecipe"]
    assert not cli.json(*re.search("recengine (freshness .*)", report)[1].split())["keepRecipe"]
    cli("models", "delete", shop.id, second, "--yes")
    assert [model["id"] for model in cli.json("models", "list", shop.id)] == [first]


def test_a_dataset_is_changed_and_deleted_only_when_confirmed(cli):
    name = f"shop.{uuid.uuid4().hex[:8]}"
    made = cli.json("datasets", "create", name, "kindWeights.bookmark=7")
    assert name in cli("datasets", "list").stdout
    cli("datasets", "set", name, "kindWeights.purchase=5", "excludeSeen=false")
    shown = cli.json("datasets", "show", name)
    assert shown["kindWeights"] == made["kindWeights"] | {"purchase": 5, "bookmark": 7}
    assert shown["excludeSeen"] is False
    tokens = cli.json("datasets", "tokens", name, "--rotate", "public")
    assert [token == made[kind] for kind, token in tokens.items()] == [True, False]
    assert tokens["publicToken"] in cli("datasets", "tokens", name).stdout
    assert "--yes" in cli("datasets", "delete", name, code=2).stderr
    cli("datasets", "delete", name, "--yes")
    assert f"'recengine datasets create {name}'" in cli("datasets", "show", name, code=1).stderr


def test_a_scenario_shapes_lists_and_explanations(cli, tuned):
    dataset, cheap = tuned["dataset"], ("--scenario", "cheap")
    cli("scenarios", "set", dataset, "cheap", "--filter", "'price' < 3")
    assert "'price' < 3" in cli("scenarios", "list", dataset).stdout
    assert cli.json("scenarios", "show", dataset, "cheap")["filter"] == "'price' < 3"
    rows = cli("recommend", dataset, "a0", *cheap, "--show", "price").stdout.splitlines()[1:]
    assert {row.split()[2] for row in rows} == {"0", "1", "2"}
    assert cli("explain", dataset, "a0", "B9", *cheap).stdout.startswith("Filtered")
    assert "because of" in cli("explain", dataset, "a0", rows[0].split()[1]).stdout
    assert ids(cli.json("similar", dataset, "B1", "--count", 1))[0].startswith("B")
    cli("scenarios", "delete", dataset, "cheap")
    assert cli.json("scenarios", "list", dataset) == []


def test_an_experiment_is_started_read_and_deleted(cli, tuned):
    dataset, groups = tuned["dataset"], ("old=active", f"new={tuned['result']['modelId']}")
    cli("experiments", "start", dataset, "ab", *groups, "--weight", "other=2", code=2)
    cli("experiments", "start", dataset, "ab", groups[0], code=2)
    options = "--weight", "old=9", "--convert-on", "bookmark"
    started = cli.json("experiments", "start", dataset, "ab", *groups, *options)
    assert ([g["weight"] for g in started["groups"]], started["convertOn"]) == (
        [9, 1],
        ["bookmark"],
    )
    assert "No lists yet" in cli("experiments", "show", dataset, "ab").stdout
    cli("recommend", dataset, "a0")
    eventually(lambda: "against old" in cli("experiments", "show", dataset, "ab").stdout)
    assert f"models promote {dataset}" in cli("experiments", "stop", dataset, "ab").stdout
    assert "stopped" in cli("experiments", "list", dataset).stdout
    cli("experiments", "delete", dataset, "ab", "--yes")
    cli("experiments", "show", dataset, "ab", code=1)


def test_freshness_and_the_webhook_are_set(cli, shop):
    cli("freshness", "set", shop.id, "retrainAfterEvents=500", "keepRecipe=true")
    assert re.search(r"retrainAfterEvents +500\n", cli("freshness", "show", shop.id).stdout)
    refusal = cli("webhook", "set", shop.id, "http://127.0.0.1:1/", code=1)
    assert "RECENGINE_WEBHOOK_HOSTS" in refusal.stderr
    cli("webhook", "show", shop.id, code=1)


@pytest.mark.parametrize("registry", ["algorithms", "strategies"])
def test_every_algorithm_and_strategy_is_described(cli, registry):
    listed = cli(registry).stdout
    for entry in cli.json(registry):
        assert entry["summary"] in listed
        described = cli(registry, entry["name"]).stdout
        assert all(name in described for name in entry.get("params") or entry.get("options", ()))


def test_any_id_works_and_no_text_reaches_the_terminal_raw(cli, shop, tuned):
    users = ["a/b", "a b?c#d", "50%2F", "Žofie 店", "-5", "a.b", NASTY]
    shop.upload("user,item\n" + "".join(f"{user},{user}\n" for user in users))
    printed = cli("recommend", tuned["dataset"], "a0").stdout
    for user in users:
        ended = cli("recommend", shop.id, "--json", "--", user)
        assert set(ids(json.loads(ended.stdout))) == set(users) - {user}
        printed += ended.output
    printed += cli("recommend", shop.id, "a/b").output
    printed += cli("recommend", shop.id, NASTY * 2, code=1).output
    printed += cli("imports", "add", shop.id, "-", stdin=f"{NASTY},b\n1,2\n", code=3).output
    assert r"\x1b[2J\x9b31m[bold]:smile:\u202e" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("words", "settings", "code", "advice"),
    [
        ("datasets list", {"api_key": "wrong"}, 1, "refused the key in RECENGINE_API_KEY"),
        ("datasets list", {"api_key": "hunter2\nx"}, 1, "line break"),
        ("datasets list", {"url": "localhost:8000"}, 1, "RECENGINE_URL must be"),
        ("datasets list", {"url": "http://me:hunter2@127.0.0.1"}, 1, "RECENGINE_URL must be"),
        ("datasets show ", {}, 2, "empty"),
        ("datasets show a/tokens", {}, 2, "slash"),
        ("datasets show \udcff", {}, 1, "no dataset"),
        ("models show {shop} ..", {}, 1, "'recengine models list shop-"),
        ("tune missing.csv", {}, 2, "does not exist"),
        ("tune", {}, 2, "Give a file"),
        ("tune --dataset {shop} --separator ;", {}, 2, "no file"),
        ("tune --dataset {shop} --algorithm alz", {}, 1, "Did you mean 'als'?"),
        ("tune --dataset {shop} --space factors=[1,", {}, 2, "not JSON"),
        ("tune --dataset {shop} --plan -", {}, 2, "not JSON"),
        ("imports add {shop} -", {}, 1, "empty"),
        ("exports items {shop} -", {}, 2, "cannot go with --json"),
        ("exports items {shop} items.xlsx", {}, 2, "CSV or Parquet"),
        ("exports items {shop} missing/items.csv", {}, 1, "is missing"),
        ("exports vectors {shop} vectors.csv", {}, 1, "no active model"),
        ("algorithms alz", {}, 2, "'als'"),
    ],
)
def test_a_mistake_gets_advice_and_leaves_standard_output_empty(
    cli, shop, words, settings, code, advice
):
    ended = cli(*words.format(shop=shop.id).split(" "), "--json", code=code, **settings)
    assert (ended.stdout, advice in ended.stderr) == ("", True), ended.stderr
    assert "hunter2" not in ended.stderr


def test_no_service_and_another_program_are_told_apart(cli, stranger):
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert "recengine serve" in cli("datasets", "list", url=nowhere, code=5).stderr
    stranger.replies = [(200, "<html>"), (404, "[]"), (502, "<html>")]
    for code in (1, 1, 5):
        assert "Check RECENGINE_URL" in cli("datasets", "list", url=stranger.url, code=code).stderr


def test_an_untrusted_certificate_is_not_taken_for_an_outage(cli, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"https://127.0.0.1:{server.server_port}"
            assert "SSL_CERT_FILE" in cli("datasets", "list", url=url, code=1).stderr
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
            assert "answered 501" in cli("datasets", "list", url=url, code=1).stderr
        finally:
            server.shutdown()


def test_a_wrong_url_to_move_to_is_not_blamed_on_the_settings(cli, tmp_path):
    ended = cli("move", "shop.db", code=2, data_dir=tmp_path)
    assert "The new database's URL must be" in ended.stderr


def test_the_data_folders_key_is_never_made_here_nor_sent_elsewhere(
    cli, stranger, tmp_path, monkeypatch
):
    settings = {"api_key": None, "data_dir": tmp_path / "data"}
    assert "recengine serve" in cli("datasets", "list", code=1, **settings).stderr
    assert not settings["data_dir"].exists()
    monkeypatch.setenv("http_proxy", stranger.url)
    monkeypatch.setenv("no_proxy", "")
    settings["data_dir"].mkdir()
    (settings["data_dir"] / "api-key").write_text(cli.settings["api_key"] + "\n")
    cli("datasets", "list", **settings)
    monkeypatch.setattr(httpx.Client, "send", lambda *_, **__: pytest.fail("it was sent"))
    for host in ("shop.invalid", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1"):
        ended = cli("datasets", "list", url=f"http://{host}", code=1, **settings)
        assert "Set RECENGINE_API_KEY" in ended.stderr
    assert stranger.keys == []


def test_following_outlasts_a_restart_and_logs_plain_lines(cli, tuned, stranger, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(following, "_POLL_SECONDS", 0)
    running = 200, json.dumps(tuned | {"status": "running", "progress": 0.25, "secondsLeft": 90})
    stranger.replies = [running, (503, ""), running, (200, json.dumps(tuned))]
    lines = cli("jobs", "follow", tuned["id"], url=stranger.url).stderr.splitlines()
    assert lines[:2] == [
        "Tuning: the service does not answer; still trying",
        "Tuning: 25%, 1 min 30 s left",
    ]
    monkeypatch.setattr(following, "_LONGEST_OUTAGE_SECONDS", 0)
    stranger.replies = [running, (503, "")]
    assert "jobs follow" in cli("jobs", "follow", tuned["id"], url=stranger.url, code=5).stderr


def test_a_detached_job_is_listed_and_cancelled(cli, shop):
    shop.upload(two_tastes())
    words = "tune", "--dataset", shop.id, "--plan", "-", "--detach"
    job = cli(*words, stdin=json.dumps(ENDLESS)).stdout.split()[-1]
    assert job in cli("jobs", "list", shop.id, "--count", 1).stdout
    assert "cancelled" in cli("jobs", "cancel", job).stdout
    assert "cancelled" in cli("jobs", "follow", job, code=3).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_gets_a_bar_and_an_interrupt_cancels_the_job(cli, api, shop, stop):
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    shop.upload(two_tastes())
    screen, terminal = pty.openpty()
    words = "tune", "--dataset", shop.id, "--strategy", "random", "--seconds", 600, "--json"
    with cli.start(*words, stdout=subprocess.PIPE, stderr=terminal) as command:
        os.close(terminal)
        seen = b""
        while b"%" not in seen:
            seen += os.read(screen, 4096)
        command.send_signal(stop)
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                seen += piece
        assert (command.wait(), command.stdout.read()) == (130, b"")
    os.close(screen)
    assert seen.endswith(b"Cancelled the tuning job.\r\n")
    assert api.ok("GET", f"{shop.path}/jobs")[0]["status"] == "cancelled"


def test_a_closed_pipe_ends_a_command_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with cli.start("algorithms", stdout=writer, stderr=subprocess.PIPE) as command:
        assert (command.stderr.read(), command.wait()) == (b"", 141)
    os.close(writer)


def test_a_file_is_sent_in_pieces_and_refused_if_it_changes(cli, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(transfers, "_PIECE_BYTES", 100)
    file, ask = tmp_path / "events.csv", Client.ask
    file.write_text(two_tastes())
    cli("imports", "add", shop.id, file)
    assert shop.counts()[2] == 480
    for text in (two_tastes(likes=9), two_tastes(likes=2)):

        def rewrite_first(*arguments, text=text, **options):
            if "content" in options:
                file.write_text(text)
            return ask(*arguments, **options)

        monkeypatch.setattr(Client, "ask", rewrite_first)
        assert "changed while" in cli("imports", "add", shop.id, file, code=1).stderr
    assert shop.counts()[2] == 480


def test_help_and_client_commands_load_neither_the_library_nor_the_server(cli):
    script = """
import json, sys
from app.cli.main import main
def loaded_by(commands):
    for words in commands:
        assert not main(words, standalone_mode=False)
    return [name for name in sys.modules if not name.startswith("app.cli")]
print(json.dumps([loaded_by(commands) for commands in json.loads(sys.argv[1])]), file=sys.stderr)
"""
    commands = [[[*words, "--help"] for words in [(), *all_commands()]], [["datasets", "list"]]]
    ended = subprocess.run(
        [sys.executable, "-c", script, json.dumps(commands)],
        env=clean_environment(**cli.settings),
        capture_output=True,
        check=True,
    )
    for_help, for_calls = json.loads(ended.stderr)
    heavy = ("recengine", "app.", "workers", "numpy", "pydantic", "sqlalchemy", "fastapi")
    assert [name for name in for_calls if name.startswith(heavy)] == []
    assert {"httpx", "rich"} & set(for_help) == set()


@pytest.mark.parametrize("recipe", [0, 1], ids=["command", "curl"])
def test_the_docs_ci_recipes_tell_a_failed_job_from_a_missed_floor(
    cli, api, tmp_path, require_programs, recipe
):
    require_programs("curl", "jq")
    section = (ROOT / "docs/cli.md").read_text().partition("## In CI")[2]
    script = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[recipe]
    environment = clean_environment(**cli.settings) | {"BUDGET": "0.5", "no_proxy": "*"}
    environment["PATH"] = f"{Path(COMMAND).parent}{os.pathsep}{environment['PATH']}"

    def outcome(events, floor):
        (tmp_path / "events.csv").write_text(events)
        options = {"env": environment | {"FLOOR": floor}, "cwd": tmp_path}
        code = subprocess.run(["sh", "-c", script], check=False, **options).returncode
        job = json.loads((tmp_path / "job.json").read_text())
        return code, job["status"], bool(api.ok("GET", "/v1/datasets/nightly")["activeModel"])

    assert outcome("who,what\nann,tea\n", "0") == (3, "failed", False)
    assert outcome(two_tastes(), "0.99") == (4, "succeeded", False)
    assert outcome(two_tastes(), "0.01") == (0, "succeeded", True)
    api.ok("DELETE", "/v1/datasets/nightly")


def test_a_preview_asks_for_what_is_unclear_and_stores_nothing(cli, shop):
    words, table = ("imports", "preview", shop.id, "-"), "who,what\nann,tea\n,jam\n"
    assert "--user-column" in cli(*words, "--header=true", stdin=table, code=1).stderr
    shown = cli(*words, "--user-column=who", "--item-column=2", "--header=true", stdin=table).stdout
    assert re.search(r"what +item +tea, jam", shown)
    assert "1 row: no user id (line 3)" in shown
    assert "Tea" in cli(*words, "--kind=items", stdin="id,title\n1,Tea\n").stdout
    assert shop.counts() == (0, 0, 0)


def test_an_import_is_reported_listed_and_undone(cli, shop, files):
    cli("imports", "add", shop.id, "-", stdin="user,item\na0,new\n")
    report = cli("imports", "add", shop.id, files / "events.csv").stdout
    assert "480 interactions of 60 users with 40 items from events.csv" in report
    assert "1 of its 60 users" in report
    job, name, *_ = cli("imports", "list", shop.id).stdout.splitlines()[1].split()
    assert name == "events.csv"
    assert "removed 480 interactions" in cli("imports", "undo", shop.id, job, "--yes").stdout
    assert shop.counts() == (1, 1, 1)


def test_every_read_option_has_a_flag(postgres):
    flags = {param.name for param in main.commands["imports"].commands["add"].params}
    assert flags - {"dataset", "file", "kind", "detach", "as_json"} == {
        *CatalogueOptions.model_fields
    }


def test_a_source_is_set_refreshed_and_deleted_without_showing_its_password(
    cli, shop, require_programs
):
    require_programs("initdb")
    with closing(Postgres()) as warehouse:
        query = "SELECT n AS who, 'tea' AS item, now() AS at FROM generate_series(1, 3) n"
        words = shop.id, "orders", warehouse.new_database(), "--query", query, "--user-column=who"
        printed = cli("sources", "set", *words, source_password="hunter2").output
        printed += cli("sources", "refresh", shop.id, "orders", "--full").output
    printed += cli("sources", "list", shop.id).output + cli("sources", "show", *words[:2]).output
    assert ("3 interactions" in printed, "hunter2" in printed) == (True, False)
    cli("sources", "delete", shop.id, "orders")
    assert (cli.json("sources", "list", shop.id), shop.counts()) == ([], (3, 1, 3))


def test_every_export_is_saved_in_the_format_of_its_name(cli, tuned, tmp_path):
    dataset, file = tuned["dataset"], tmp_path / "out.parquet"
    for words, rows in [
        (("interactions", dataset), 480),
        (("items", dataset), 40),
        (("trials", tuned["id"]), 2),
        (("vectors", dataset, "--of", "users"), 60),
        (("recommendations", dataset, "--count", 3), 180),
    ]:
        saved = cli.json("exports", *words, file)
        assert (pq.read_table(file).num_rows, saved["bytes"]) == (rows, file.stat().st_size)
    assert "exports fetch" in cli("jobs", "show", saved["job"]).stdout
    assert cli("exports", "fetch", saved["job"], "-").stdout_bytes == file.read_bytes()
    assert len(cli("exports", "users", dataset, "-").stdout.splitlines()) == 1 + 60


def test_an_export_that_is_cut_short_leaves_the_earlier_file(cli, stranger, tmp_path):
    file = tmp_path / "out.csv"
    file.write_text("earlier")
    stranger.replies, stranger.length = [(200, "user,item\n")], 1000
    cli("exports", "items", "shop", file, url=stranger.url, code=5)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_every_management_route_has_a_command(api):
    source = "".join(path.read_text() for path in (ROOT / "app/cli").rglob("*.py"))
    routes = [path for path in api.ok("GET", "/openapi.json")["paths"] if path.startswith("/v1")]
    assert "/v1/datasets" in routes
    assert [route for route in routes if f'"{re.sub("{.*?}", "{}", route)}"' not in source] == []
