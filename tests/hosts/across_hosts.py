"""Spark and Dask across three hosts, which are network namespaces. Run by `make test-hosts`.

The namespaces are joined to each other and to nothing else. The third host's name resolves to
loopback on that host, as it does on Debian.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pyspark
import pytest

PREFIX = f"sngbm{os.getpid()}"
SWITCH, HOSTS = f"{PREFIX}-switch", {f"{PREFIX}-{i}": f"10.213.0.{i}" for i in (1, 2, 3)}
FIRST, _, LAST = HOSTS
SPARK_CLASS = Path(pyspark.__file__).parent / "bin" / "spark-class"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def start(tmp_path):
    """Makes the hosts, and gives a function that starts a process on one."""
    with ExitStack() as stack:
        for name in (SWITCH, *HOSTS):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {SWITCH} link add bridge0 up type bridge")
        for i, (name, address) in enumerate(HOSTS.items()):
            ip(f"-n {SWITCH} link add port{i} type veth peer name eth0 netns {name}")
            ip(f"-n {SWITCH} link set port{i} master bridge0 up")
            ip(f"-n {name} address add {address}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
            # `ip netns exec` shows these files in place of those in /etc.
            (etc := Path("/etc/netns", name)).mkdir(parents=True)
            stack.callback(shutil.rmtree, etc)
            known = {**HOSTS, "localhost": "127.0.0.1"} | (
                {LAST: "127.0.1.1"} if name == LAST else {}
            )
            (etc / "hosts").write_text("".join(f"{a} {n}\n" for n, a in known.items()))
            (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")

        def end(process):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

        def on(host, *command):
            named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
            environment = {k: v for k, v in os.environ.items() if k != "SPARK_LOCAL_IP"}
            environment |= {
                "PYSPARK_PYTHON": sys.executable,
                "PYTHONPATH": os.pathsep.join(sys.path),
            }
            environment |= {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "20s"}
            options = {"env": environment, "cwd": tmp_path, "start_new_session": True}
            process = subprocess.Popen(["ip", "netns", "exec", host, *named, *command], **options)
            stack.callback(end, process)
            return process

        yield on


def drive(start, engine, address):
    cut = f"ip -n {SWITCH} link set port2 down"
    driver = start(
        FIRST, sys.executable, Path(__file__).with_name("driver.py"), engine, address, cut
    )
    assert driver.wait(timeout=900) == 0


def test_dask(start):
    address, dask = f"tcp://{HOSTS[FIRST]}:8786", (sys.executable, "-m", "dask")
    start(FIRST, *dask, "scheduler", "--host", HOSTS[FIRST], "--no-dashboard")
    for host in HOSTS:
        start(host, *dask, "worker", address, "--nthreads", "1", "--no-dashboard")
    drive(start, "dask", address)


def test_spark(start, tmp_path):
    address = f"spark://{HOSTS[FIRST]}:7077"
    start(FIRST, SPARK_CLASS, "org.apache.spark.deploy.master.Master", "--host", HOSTS[FIRST])
    for host in HOSTS:
        options = "--cores", "1", "--memory", "1g", "--work-dir", tmp_path / host
        start(host, SPARK_CLASS, "org.apache.spark.deploy.worker.Worker", *options, address)
    drive(start, "spark", address)
