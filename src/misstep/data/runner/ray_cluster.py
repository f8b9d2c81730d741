"""A Ray cluster: its address, what each worker takes of it, and connecting to it."""

import importlib.util
import ipaddress
import math
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from misstep.core.errors import UsageError, install_command
from misstep.core.settings import setting
from misstep.core.text.options import split_options

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")
_CONNECT_SECONDS = 10
# Ray reads these when it is imported.
_NO_OTHER_CONNECTION = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or any call after a lost connection would start a cluster
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
}


@dataclass(frozen=True, slots=True)
class Share:
    workers: int
    cpus: float
    gpus: float


@dataclass(frozen=True, slots=True)
class Cluster:
    host: str
    port: int
    cpus: float | None = None
    gpus: float | None = None

    @classmethod
    def parse(cls, spec: str) -> "Cluster":
        address, options = split_options(spec, f"{setting('ray')} ")
        if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found["port"]) < 2**16:
            raise UsageError(
                f"{setting('ray', address)}: give the HOST:PORT of a running cluster's head, as "
                "`ray start` prints it. Misstep starts no cluster and looks for none, and Ray Data "
                "does not work through ray://"
            )
        amounts = {name: _amount(name, text) for name, text in options.items()}
        if importlib.util.find_spec("ray") is None:
            raise UsageError(f"{setting('ray')} needs Ray: {install_command('ray')}")
        return cls(found["host"].strip("[]"), int(found["port"]), **amounts)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def _error(self, message: str) -> UsageError:
        return UsageError(f"{setting('ray', self.address)}: {message}")

    def share(
        self, nodes: Sequence[Mapping[str, float]], workers: int | None, *, holds_model: bool
    ) -> Share:
        """How many workers take what. Whatever the user left open is chosen to fill `nodes`."""
        cores = [node["CPU"] for node in nodes if node.get("CPU")]
        gpus = self.gpus
        if gpus is None:
            gpus = float(holds_model and any(node.get("GPU") for node in nodes))
        cpus = self.cpus or 1
        if self.cpus is None and holds_model and not gpus:  # a copy for each core would not fit
            cpus = max(min([*cores, sum(cores) // (workers or 1)]), 1)
        room = sum(
            int(min(node.get("CPU", 0) / cpus, node.get("GPU", 0) / gpus if gpus else math.inf))
            for node in nodes
        )
        if not room:
            raise self._error(
                f"no node has the cpus={cpus:g} and gpus={gpus:g} that a worker takes"
            )
        return Share(workers or room, cpus, gpus)

    def connect(self) -> None:
        """Join the cluster, for the rest of this process's life."""
        is_here = ipaddress.ip_address(self._reach()).is_loopback
        os.environ.update(_NO_OTHER_CONNECTION)
        if is_here:
            # Otherwise Ray looks up this machine's outside address, and connects to that.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        try:
            ray.init(address=self.address)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise self._error(
                f"cannot join the cluster: {cause}. The command must run on one of "
                "its nodes, with the same versions of Python and Ray"
            ) from None

    def _reach(self) -> str:
        """The head's IP address. Ray itself would try a closed port for minutes."""
        try:
            with socket.create_connection((self.host, self.port), _CONNECT_SECONDS) as probe:
                return str(probe.getpeername()[0])
        except OSError as error:
            cause = (error.strerror or str(error)).lower()
            raise self._error(f"no cluster answers there: {cause}") from None


def _amount(name: str, text: str) -> float:
    if name not in ("cpus", "gpus"):
        raise UsageError(
            f"{setting('ray')}: unknown option {name}; use cpus or gpus, for each worker"
        )
    if not re.fullmatch(r"[1-9][0-9]{0,3}|0?\.[0-9]{0,2}[1-9]" + "|0" * (name == "gpus"), text):
        raise UsageError(
            f"{setting('ray')}: {name} must be a whole number or a fraction of 1, not {text!r}"
        )
    return float(text)
