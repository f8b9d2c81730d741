"""What `--ray` settles before it imports Ray."""

import socket

import pytest

from misstep import MisstepError
from misstep.data.runner.ray import Cluster, Share

CPU_NODES = [{"memory": 1}, {"CPU": 8}, {"CPU": 16}]
GPU_NODES = [{"CPU": 4}, {"CPU": 16, "GPU": 2}]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        *(
            (spec, "give the HOST:PORT")
            for spec in ("local", "auto", "", "ray://head:1", "h:70000")
        ),
        ("head:6379,cpu=2", "unknown option cpu"),
        ("head:6379,cpus=0", "cpus must be"),
        ("head:6379,gpus=1.5", "gpus must be"),
    ],
)
def test_only_an_address_is_taken(spec, message):
    with pytest.raises(MisstepError, match=message):
        Cluster.parse(spec)


@pytest.mark.parametrize(
    ("options", "nodes", "workers", "holds_model", "share"),
    [
        ("", CPU_NODES, None, False, Share(24, 1, 0)),
        ("", GPU_NODES, None, False, Share(20, 1, 0)),
        ("", GPU_NODES, None, True, Share(2, 1, 1)),
        ("", CPU_NODES, None, True, Share(3, 8, 0)),
        ("", CPU_NODES, 6, True, Share(6, 4, 0)),
        (",gpus=0.5", GPU_NODES, None, False, Share(4, 1, 0.5)),
        (",gpus=0,cpus=5", GPU_NODES, None, True, Share(3, 5, 0)),
    ],
)
def test_workers_fill_the_cluster(options, nodes, workers, holds_model, share):
    cluster = Cluster.parse(f"[::1]:6379{options}")
    assert cluster.address == "[::1]:6379"
    assert cluster.share(nodes, workers, holds_model=holds_model) == share


def test_a_worker_that_fits_nowhere_is_refused():
    with pytest.raises(MisstepError, match="no node has the cpus=1 and gpus=1"):
        Cluster.parse("head:6379,gpus=1").share(CPU_NODES, 2, holds_model=False)


def test_a_closed_port_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = Cluster(*closed.getsockname())
        with pytest.raises(MisstepError, match="no cluster answers there"):
            cluster.connect()
