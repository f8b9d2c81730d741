"""A one-node Ray cluster that lives until standard input closes. It prints its address."""

import os
import socket
import subprocess
import sys

import ray

# A starting Ray asks outside addresses about the machine, so there must be no way out.
if [name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit"))] != ["lo"]:
    sys.exit("refusing to start Ray where loopback is not the only network")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

context = ray.init(
    address="local",
    include_dashboard=False,
    _node_ip_address="127.0.0.1",
    _temp_dir=os.environ["HOME"],
    num_cpus=2,
    object_store_memory=200_000_000,
    log_to_driver=False,
)
print(context.address_info["gcs_address"], flush=True)
os.dup2(2, 1)  # nobody reads the pipe any more, and Ray prints as it shuts down
sys.stdin.read()
ray.shutdown()
