import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def test_every_confirmed_label_survives_sigkill(launch, write, person):
    write("in.jsonl", [{"problem": f"P{n}", "steps": list("abcd")} for n in range(500)])
    server, address = launch("in.jsonl")
    confirmed, busy = [], threading.Barrier(11)

    def label(name):
        with httpx.Client(base_url=address, trust_env=False, timeout=60, verify=False) as client:
            one = person(client, name)
            with suppress(httpx.TransportError):
                for number in count():
                    place = (name, one.task["number"], len(one.task["ratings"]))
                    one.do("+=+-"[number % 4], note=f"n{number}")
                    confirmed.append((*place, (1, 0, 1, -1)[number % 4], f"n{number}"))
                    if number == 5:
                        busy.wait(120)

    with ThreadPoolExecutor(10) as pool:
        clients = [pool.submit(label, f"client {number}") for number in range(10)]
        try:
            busy.wait(120)
            while len(confirmed) < 120 and not any(client.done() for client in clients):
                threading.Event().wait(0.001)
        finally:
            server.kill()
        for client in clients:
            client.result()
    assert server.wait() == -signal.SIGKILL and len(confirmed) >= 120
    stored = sql(
        "in.labels.sqlite",
        "SELECT name, item, step, rating, note FROM labels "
        "JOIN sheets ON sheets.id = sheet JOIN annotators ON annotators.id = annotator",
    )
    assert set(confirmed) <= set(stored) and len(stored) <= len(confirmed) + 10
    assert sql("in.labels.sqlite", "PRAGMA integrity_check") == [("ok",)]


def test_a_restart_goes_on_with_its_settings_and_open_tabs(serve):
    ada = serve("in.jsonl --annotators 1 --adjudicator ada")("ada").do("+")
    join = serve("in.labels.sqlite")
    ada.client = join.client
    assert ada.do("=").task["ratings"] == [1, 0] and "disputes" in ada.view["queues"]
    assert join("bo").problem == "Second?"


def test_labels_follow_their_traces_through_a_changed_input(serve, write, exported):
    join = serve()
    join("ada").do("- + +"), join("bo")
    same = {"problem": "Second?", "steps": ["b one", "b two"]}
    edited = {"id": "a", "problem": "Edited?", "steps": ["a one"]}
    write("in.jsonl", [same | {"id": "renamed"}, edited, same | {"id": "copy"}])
    join = serve()
    assert "1 joined the queue and 1 left it" in join.said
    assert join("bo").problem == "Second?"
    assert (ada := join("ada")).problem == "Edited?" and ada.do("+").task is None
    rows = [(row["id"], row["prompt"]) for row in exported()]
    assert rows == [("a", "First?"), ("renamed", "Second?"), ("copy", "Second?"), ("a", "Edited?")]


@pytest.mark.parametrize(
    "command",
    ["annotate in.jsonl --store s.db", "annotate s.db --export o.jsonl", "agreement s.db"],
)
def test_foreign_newer_and_damaged_stores_are_left_alone(serve, misstep, command):
    def refusal():
        before, said = Path("s.db").read_bytes(), misstep(command, 2).stderr
        assert Path("s.db").read_bytes() == before
        return said

    sql("s.db", "CREATE TABLE other (x)")
    assert "s.db is not a store" in refusal()
    serve()
    whole = Path("in.labels.sqlite").read_bytes()
    Path("s.db").write_bytes(whole)
    sql("s.db", "PRAGMA user_version = 2")
    assert "format version 2 is not known" in refusal()
    Path("s.db").write_bytes(whole[:5000])
    assert "s.db is damaged" in refusal()
    Path("s.db").write_bytes(whole[:-4096] + bytes(4096))  # the page of the labels
    assert "s.db is damaged" in refusal()
    Path("s.db").write_bytes(whole)
    sql("s.db", "DELETE FROM settings")
    assert "s.db is damaged: its settings" in refusal()


@pytest.mark.parametrize(
    "edit", ["UPDATE items SET content = '{'", "DELETE FROM labels WHERE step"]
)
def test_a_store_with_broken_rows_gives_no_labels(serve, misstep, edit):
    serve()("ada").do("+ -")
    sql("in.labels.sqlite", edit)
    for command in ("annotate in.jsonl --export o.jsonl", "agreement in.labels.sqlite"):
        assert "is damaged: row 1 of its" in misstep(command, 2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--store notes.txt", "notes.txt is not a store"),
        ("--store in.jsonl", "in.jsonl is not a store"),
        ("--store missing/s.db", "does not exist"),
        ("--export in.labels.sqlite", "would write over in.labels.sqlite"),
        ("--export out.jsonl", "nothing to export"),
        ("--export out.jsonl --store none.db", "there is no store none.db"),
        ("--only ada", "go with --export"),
        ("--pairs both", "takes trace or step"),
        ("--pairs step", "nothing to compare"),
        ("--pairs step --store in.labels.sqlite", "holds labels"),
        ("--practice bare.jsonl", "has no step labels"),
        ("in.labels.sqlite", "give the store in.labels.sqlite alone"),
    ],
)
def test_bad_usage(serve, misstep, write, flags, message):
    serve()
    Path("notes.txt").write_text("Not a database, but somebody's notes.")
    write("bare.jsonl", [{"problem": "P", "steps": ["x"]}])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in misstep(f"annotate in.jsonl --port 0 {flags}", 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_taken_port_is_refused(misstep):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = misstep(f"annotate in.jsonl --port {taken.getsockname()[1]}", 2).stderr
    assert "already in use" in said and not Path("in.labels.sqlite").exists()


def test_bad_rows_are_named_and_the_rest_served(serve):
    Path("in.jsonl").write_text('{"problem": "P \\ud83d", "steps": ["x"]}\n{"problem": \n')
    join = serve(status=1)
    assert "in.jsonl:2" in join.said and join("ada").problem.startswith("P ")


def test_a_write_that_fails_is_not_confirmed(serve):
    ada = serve()("ada")
    failing = "BEFORE UPDATE ON annotators BEGIN SELECT RAISE(FAIL, 'disk full'); END"
    sql("in.labels.sqlite", f"CREATE TRIGGER failing {failing}")
    body = {"annotator": "ada", "token": ada.view["token"], "action": "+"}
    response = ada.client.post("/api/act", json=body)
    assert response.status_code == 503 and "Nothing was saved" in response.text
    assert sql("in.labels.sqlite", "SELECT * FROM labels") == []
