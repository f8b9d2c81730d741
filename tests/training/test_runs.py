"""Checkpoints, resuming, several processes, and what a run leaves behind."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from misstep.core.errors import install_command
from misstep.models.prm.layouts import Encoded
from misstep.training.prm.folder import Workspace
from misstep.training.prm.loop import Learner
from misstep.training.prm.network import Network
from misstep.training.prm.samples import EncodedExample, fingerprint_of, validation_metrics

KILLED_AT_STEP_8 = """
import os, signal
from misstep.app.cli import main
from misstep.training.prm.loop import Learner
update = Learner.update
Learner.update = lambda self, batch, number, rate: (
    os.kill(os.getpid(), signal.SIGKILL) if number == 7 else update(self, batch, number, rate))
main()
"""
TRAINS_TWICE = """
import sys, misstep
from misstep.app.cli import main
first = misstep.train("in.jsonl", base=sys.argv[4], output="first", updates=1, device="cpu")
assert "misstep.json" in first.to_dict()["files"] and first.metrics.loss > 0
main()
"""
LONG = "--updates 12 --eval-every 3"


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[k], other[k]) for k in one)


@pytest.fixture
def broken(train, monkeypatch):
    """A run that is interrupted at update 8."""

    def broken(flags=LONG):
        update = Learner.update

        def interrupted(self, batch, number, rate):
            if number == 7:
                raise KeyboardInterrupt
            return update(self, batch, number, rate)

        with monkeypatch.context() as patch:
            patch.setattr(Learner, "update", interrupted)
            return train(flags, 130)

    return broken


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_resuming_after_a_kill_gives_the_same_weights(train, command, weights, log):
    arguments = command(LONG, base="gpt2")  # it has dropout, so the random state matters
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_STEP_8, *arguments], env=environment)
    assert killed.returncode == -signal.SIGKILL and not Path("out").exists()
    assert "Resuming after update 6" in train(f"{LONG} --resume", base="gpt2").stdout
    train(LONG, base="gpt2", out="unbroken")
    assert same(weights(), weights("unbroken"))
    resumed, unbroken = ([e | {"seconds": 0} for e in log(out)] for out in ("out", "unbroken"))
    assert resumed == unbroken
    assert not Path("out.partial").exists()


def test_resuming_lora(train, broken, weights):
    assert "--resume goes on" in broken(f"{LONG} --lora 2").stderr
    train(f"{LONG} --lora 2 --resume")
    train(f"{LONG} --lora 2", out="unbroken")
    assert same(weights(), weights("unbroken"))


def test_another_input_or_setting_is_refused(train, broken, write, rows):
    broken()
    assert "another --seed (0)" in train(f"{LONG} --resume --seed 1", 2).stderr
    assert "another --base" in train(f"{LONG} --resume", 2, base="gpt2").stderr
    write([rows[0] | {"labels": [True, False]}, *rows[1:]])
    assert "another input" in train(f"{LONG} --resume", 2).stderr
    write(rows)
    checkpoint = Path("out.partial/checkpoint.pt")
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[:999])
    assert "is damaged" in train(f"{LONG} --resume", 2).stderr
    checkpoint.write_bytes(whole)
    assert "Resuming after update 6" in train(f"{LONG} --resume").stdout


def test_a_repeated_run_keeps_the_checkpoint_of_a_broken_one(train, broken, weights):
    broken()
    assert "aside in" in (said := train("--seed 1").stderr) and "--seed (0)" in said
    assert Path("out.partial.earlier-1/checkpoint.pt").exists()
    assert "Resuming after update 6" in train(LONG).stdout
    assert not list(Path().glob("out.*"))
    train(LONG, out="unbroken")
    assert same(weights(), weights("unbroken"))


def test_the_seed_decides_the_run(train, weights):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(f"--seed {seed}", out=out)
    assert same(weights("a"), weights("b")) and not same(weights("a"), weights("c"))


def test_the_best_checkpoint_is_kept(train, write, log, summary, scores):
    # Whichever problem is held out contradicts the other, so learning makes validation worse.
    write([{"problem": name, "steps": ["add"], "labels": [name == "x"]} for name in "xy"])
    train("--max-steps 9 --eval-every 3")
    losses = {e["update"]: e["validation"]["loss"] for e in log() if "validation" in e}
    assert summary()["kept_update"] == 3 and losses[3] < losses[9]
    score = scores()[0][0]
    assert -np.log(min(score, 1 - score)) == pytest.approx(losses[3], abs=1e-4)


def test_the_size_of_a_pass_changes_nothing(train, log):
    train("--max-steps 4")
    train("--max-steps 4 --batch-tokens 1", out="small")
    assert [e["loss"] for e in log()] == pytest.approx([e["loss"] for e in log("small")], abs=1e-5)


def test_passes_shrink_when_memory_runs_out(train, log, monkeypatch):
    train()
    values = Network.values

    def cramped(self, rows):
        if len(rows) > room:
            raise torch.OutOfMemoryError
        return values(self, rows)

    monkeypatch.setattr(Network, "values", cramped)
    room = 1
    train(out="small")
    assert [e["loss"] for e in log()] == pytest.approx([e["loss"] for e in log("small")], abs=1e-5)
    room = 0
    assert "out of memory on one sample" in train(status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_learn_what_one_does(train, command, weights, log, summary):
    # Nine samples leave the shares uneven. Dropout differs by process, so the base has none.
    flags = "--max-steps 6 --batch-size 9 --balance weights"
    with socket.create_server(("127.0.0.1", 0)) as listening:
        port = listening.getsockname()[1]
        # As under torchrun, the launcher hosts the store; here on a socket bound to loopback.
        store = torch.distributed.TCPStore(
            "127.0.0.1", port, is_master=True, master_listen_fd=os.dup(listening.fileno())
        )
        shared = os.environ | {
            "WORLD_SIZE": "2",
            "LOCAL_WORLD_SIZE": "2",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", TRAINS_TWICE, *command(flags, out="two")],
                env=shared | {"RANK": rank, "LOCAL_RANK": rank},
                stdout=subprocess.PIPE,
            )
            for rank in "01"
        ]
        try:
            said = [process.communicate(timeout=180)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        del store
    assert [process.returncode for process in processes] == [0, 0]
    assert b"Wrote two" in said[0] and not said[1]
    train(flags)
    assert summary("two")["processes"] == 2
    assert summary("two")["scores"] == pytest.approx(summary()["scores"], abs=1e-4)
    assert [e["loss"] for e in log("two")] == pytest.approx([e["loss"] for e in log()], abs=1e-4)
    torch.testing.assert_close(weights("two"), weights(), atol=1e-4, rtol=0)


def test_a_failed_run_leaves_the_old_model(train, broken, weights):
    train()
    before = weights()
    Path("out/notes.txt").write_text("mine")
    broken()
    assert "diverged" in train("--lr 1e30 --max-steps 9 --eval-every 9", 2).stderr
    assert same(before, weights())
    train("--seed 1")
    assert not same(before, weights())
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("has_new_model", [False, True])
def test_a_kill_while_replacing_loses_no_file(train, has_new_model):
    train()
    Path("out/notes.txt").write_text("mine")
    Path("out.partial").mkdir()
    Path("out.partial/lock").touch()
    Path("out").rename("out.partial/replaced")
    if has_new_model:
        shutil.copytree("out.partial/replaced", "out", ignore=shutil.ignore_patterns("notes.txt"))
    train()
    assert Path("out/notes.txt").read_text() == "mine" and not Path("out.partial").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_is_named(train):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        told = train(status=2).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "cannot write" in told and "checkpoint.pt" in told


def test_what_is_not_ours_is_never_replaced(train):
    for name in ("mine", "other.partial"):
        Path(name).mkdir()
        Path(name, "README.md").write_text("mine")
        assert "did not write" in train(status=2, out=name.split(".")[0]).stderr
        assert Path(name, "README.md").read_text() == "mine"
    assert "it is a file" in train(status=2, out="in.jsonl").stderr
    Path("empty").mkdir()
    train(out="empty")
    assert Path("empty/misstep.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="no flock")
def test_two_runs_cannot_share_a_folder(train):
    first = Workspace(Path("out"))
    first.claim()
    assert "another run is writing" in train(status=2).stderr
    assert first.partial.exists()
    first.release()


def test_a_trained_model_can_be_trained_further(train, folder, log):
    train("--max-steps 15")
    train(base=folder / "out", out="more")
    assert log("more")[0]["loss"] < 0.8 * log()[0]["loss"]
    train("--objective regression", base=folder / "out", out="other")
    assert "lacks weights" in train("--objective implicit", 2, base=folder / "out", out="no").stderr


def test_progress_curve_and_card(train, log, summary, bases):
    said = train("--max-steps 10 --eval-every 5 --seed 7").stdout
    assert "update 1/10" in said and "AUROC" in said and "--scorer prm:out" in said
    assert [entry["update"] for entry in log()] == list(range(1, 11))
    lines = ElementTree.parse("out/loss.svg").findall(".//{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [10, 2]
    card = Path("out/README.md").read_text()
    assert re.findall("## (.*)", card) == ["Scores", "Data", "Settings"]
    assert "`in.jsonl`" in card and "| `--seed` | `7` |" in card and "| Problems | 22 | 2 |" in card
    assert f"| AUROC | {summary()['scores']['auroc']:.4f} |" in card
    assert str(bases) not in card


def test_validation_metrics():
    labels = [(1.0, 1.0), (1.0, 0.0), (1.0, 0.0)]
    samples = [
        EncodedExample(rows=(Encoded((), ()),), targets=y, weights=y, problem_key="")
        for y in labels
    ]
    probabilities = np.array([0.9, 0.8, 0.9, 0.2, 0.455, 0.305])
    found = validation_metrics(samples, np.log(probabilities / (1 - probabilities)), 0.0, "hard")
    assert (found.accuracy, found.auroc, found.f1) == pytest.approx((5 / 6, 1, 2 / 3))
    assert (found.best_threshold, found.best_f1) == (0.45, 1)


def test_the_input_of_a_checkpoint_keeps_its_hash():
    """Checkpoints store it, and those of earlier releases must still be resumed."""
    row = Encoded((1, 2), (1,), given=(range(1),))
    one, pair = (
        EncodedExample(rows=(row,) * n, targets=(1.0,), weights=(1.0,), problem_key="k")
        for n in (1, 2)
    )
    assert (
        fingerprint_of([one, pair])
        == "a44b097ae052e2143a1f9e6dbf5f322cb9b1a158cb91bf0535e9abfaf567f95b"
    )


def test_a_missing_extra_names_its_install_command(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    assert f"needs peft: {install_command('torch')}" in train(status=2).stderr
