"""Requests that reach a process together share database reads, and nothing else."""

import json
import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from shops import Shop, ids, two_tastes


def sent_together(deployment, requests):
    """The server is paused until all of them wait in its sockets."""
    server = next(p for p in deployment.processes if str(deployment.port) in p.args)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(closing(HTTPConnection("127.0.0.1", deployment.port)))
            for _ in requests
        ]
        for connection in connections:
            connection.request("GET", "/health")
            connection.getresponse().read()
        server.send_signal(signal.SIGSTOP)
        try:
            for connection, (path, key) in zip(connections, requests, strict=True):
                connection.request("GET", path, headers={"authorization": f"Bearer {key}"})
        finally:
            server.send_signal(signal.SIGCONT)
        responses = [connection.getresponse() for connection in connections]
        return [(response.status, json.load(response)) for response in responses]


def test_each_gets_the_answer_that_it_would_get_alone(deployment, trained):
    long_history = "".join(f"heavy,A{n % 10},{1_700_000_000 + n}\n" for n in range(2500))
    trained.upload("user_id,item_id,timestamp\n" + long_history)
    trained.call("PUT", "/users/eventless")
    trained.view("b3", "newer-than-the-model")
    other = Shop(deployment.api)
    other.upload(two_tastes(seed=1))
    users = [
        "a0",
        "b0",
        "a0",
        "heavy",
        "eventless",
        "stranger",
        "a%00",
        *map("b{}".format, range(30)),
    ]
    requests = [
        (f"/{shop.id}/recomms/users/{user}/items/", shop.private_token)
        for user in users * 2
        for shop in (trained, other)
    ]
    requests[1:1] = [
        (f"/{trained.id}/recomms/users/a1/items/", other.private_token),
        (f"/{trained.id}/recomms/users/a1/items/?count=0", deployment.key),
        (f"/{trained.id}/recomms/items/A1/items/?targetUserId=a2", deployment.key),
        ("/nowhere/recomms/users/a1/items/", deployment.key),
    ]

    def outcome(status, body):
        return status, ids(body) if status == 200 else body["message"]

    alone = {
        (path, key): deployment.api.get(path, headers={"authorization": f"Bearer {key}"})
        for path, key in set(requests)
    }
    together = [outcome(*answer) for answer in sent_together(deployment, requests)]
    assert together == [outcome(alone[sent].status_code, alone[sent].json()) for sent in requests]
    assert {status for status, _ in together} == {200, 400, 401, 404}


def test_the_very_next_list_meets_a_new_token_a_new_import_and_a_reset(api, trained):
    def ask(token):
        path = f"/{trained.id}/recomms/users/a0/items/?count=500"
        return api.get(path, headers={"authorization": f"Bearer {token}"})

    def settled(token):
        return [ids(ask(token).json()) for _ in range(4)][-1]

    token = trained.private_token
    for is_old_asked in (True, False):
        settled(token)
        old, token = token, api.ok("POST", f"{trained.path}/tokens/rotate")["privateToken"]
        assert ask(old if is_old_asked else token).status_code == (401 if is_old_asked else 200)
    first = settled(token)[0]
    trained.upload(f"user_id,item_id\na0,{first}\n")
    assert first not in ids(ask(token).json())
    settled(token)
    trained.call("DELETE", "/")
    assert ask(token).status_code == 404
    trained.view("a0", "seen")
    trained.call("PUT", "/items/unseen")
    assert settled(token) == ["unseen"]
