"""A Ray cluster of several nodes that stays on loopback."""

import contextlib
import os
import subprocess
import sys

# Without these, Ray looks up the machine's outward address, and reports its use.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextlib.contextmanager
def running(nodes):
    """Yields the address, and a function that kills the node of a given worker process."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, __file__, str(nodes)]
    with subprocess.Popen(command, env=os.environ | LOOPBACK, **options) as keeper:

        def kill_node_of(pid):
            print(pid, file=keeper.stdin, flush=True)
            assert keeper.stdout.readline() == "killed\n"

        yield keeper.stdout.readline().strip(), kill_node_of


def _keep(nodes):
    import psutil
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # The dashboard's process asks cloud providers' metadata services where it is, even when off.
    Node.start_api_server = lambda *_, **__: None
    cluster, own = Cluster(), {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    try:
        quick = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 0}
        cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=quick, **own)
        members = [cluster.add_node(num_cpus=1, **own) for _ in range(nodes)]
        print(cluster.address, flush=True)
        for line in sys.stdin:
            worker = psutil.Process(int(line))
            above = {parent.pid for parent in worker.parents()}
            (node,) = (m for m in members if m.all_processes["raylet"][0].process.pid in above)
            members.remove(node)
            worker.kill()
            cluster.remove_node(node, allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _keep(int(sys.argv[1]))
