"""Whatever a caller tells Docker, an allowed name leads where the host says that it does."""

import os
from pathlib import Path

import pytest
from support import BUSYBOX
from support.internet import OTHER, OTHER_RESOLVER, PUBLIC, other_resolver, running_internet
from support.proxy import helpers, only

FETCH = [BUSYBOX, "wget", "-qO-", "http://index.test/hello"]
SERVE = [BUSYBOX, "sh", "-c", "echo peer >/tmp/hello && httpd -h /tmp && echo up && sleep 600"]
WAYS = ["add-host", "dns", "dns on a network", "hosts file", "resolv.conf", "host's network"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("internet")
    with running_internet(folder) as world, other_resolver(folder) as other:
        yield world, other


@pytest.fixture(autouse=True)
def internet(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def network(docker):
    """A Docker network whose addresses count as public."""
    docker("network", "create", "--subnet=11.1.0.0/24", "names")
    yield "--network=names"
    docker.clean_up()
    docker("network", "rm", "names")


def flags_for(way, name, network, folder):
    (folder / "hosts").write_text(f"{OTHER} {name}\n")
    (folder / "resolv.conf").write_text(f"nameserver {OTHER_RESOLVER}\n")
    return {
        "add-host": [f"--add-host={name}:{OTHER}"],
        "dns": [f"--dns={OTHER_RESOLVER}"],
        "dns on a network": [network, f"--dns={OTHER_RESOLVER}"],
        "hosts file": [f"--volume={folder}/hosts:/etc/hosts:ro"],
        "resolv.conf": [f"--volume={folder}/resolv.conf:/etc/resolv.conf:ro"],
        "host's network": ["--network=host", f"--add-host={name}:{OTHER}"],
    }[way]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("name", "dialled"), [("index.test", [PUBLIC]), ("unknown.test", [])])
def test_a_caller_cannot_point_a_name_elsewhere(
    docker, make_policy, running, network, tmp_path, way, name, dialled
):
    internet, other = running
    fetch = [*flags_for(way, name, network, tmp_path), *FETCH[:-1], f"http://{name}/hello"]
    docker.run(*fetch, runtime="runc")
    assert internet.dialled == [OTHER]
    internet.reset()
    other.looked_up.clear()
    runtime = make_policy({"network": {"allow": [f"{name}:80"]}}).runtime
    result = docker.run(*fetch, runtime=runtime, check=False)
    assert result.stdout == "hello\n" if dialled else "could not resolve" in result.stderr
    assert (internet.dialled, other.looked_up) == (dialled, [])


@pytest.mark.parametrize("way", ["alias", "hostname", "link"])
def test_a_container_cannot_take_a_name(docker, make_policy, network, way):
    flags = ["--network-alias=index.test"] if way == "alias" else ["--hostname=index.test"]
    peer = docker.start(network, *flags[: way != "link"], *SERVE, runtime="runc")
    docker.wait_for_output(peer, "up")
    fetch = [network, *FETCH]
    if way == "link":
        fetch.insert(0, f"--link={docker.made[-1]}:index.test")
    assert docker.run(*fetch, runtime="runc").stdout == "peer\n"
    # Not even where the policy lists the container's address too.
    runtime = make_policy({"network": {"allow": ["index.test:80", "11.1.0.0/24:80"]}}).runtime
    assert docker.run(*fetch, runtime=runtime).stdout == "hello\n"


def test_a_name_that_the_host_lacks_leads_only_to_listed_addresses(docker, make_policy, internet):
    fetch = [f"--add-host=unknown.test:{OTHER}", *FETCH[:-1], "http://unknown.test/hello"]
    policy = make_policy({"network": {"allow": ["unknown.test:80", f"{PUBLIC}:80"]}})
    refused = docker.run(*fetch, runtime=policy.runtime, check=False)
    assert f"own network resolves it, to the public address {OTHER}" in refused.stderr
    assert internet.dialled == []
    policy.write({"network": {"allow": ["unknown.test:80", f"{OTHER}:80"]}})
    assert docker.run(*fetch, runtime=policy.runtime).stdout == "hello\n"


def test_the_hosts_own_hosts_file_counts(docker, make_policy, internet):
    runtime = make_policy({"network": {"allow": ["index.test:80"]}}).runtime
    path, saved = Path("/etc/hosts"), Path("/etc/hosts.saved")
    path.rename(saved)
    try:
        path.write_text(f"{saved.read_text()}\n{OTHER} index.test\n")
        docker.run(*FETCH, runtime=runtime)
    finally:
        saved.rename(path)
    assert (internet.dialled, internet.looked_up) == ([OTHER], [])


def test_the_resolver_is_confined_and_its_death_resolves_nothing(docker, make_policy, internet):
    runtime = make_policy({"network": {"allow": ["index.test:80"]}}).runtime
    id = docker.start(f"--add-host=index.test:{OTHER}", BUSYBOX, "sleep", "600", runtime=runtime)
    assert docker.exec(id, *FETCH[1:]).stdout == "hello\n"
    resolver, proxy = only(helpers("agentsbx-names")), only(helpers("agentsbx-proxy"))
    host = os.readlink("/proc/self/ns/net")
    assert os.readlink(resolver / "ns/net") == host != os.readlink(proxy / "ns/net")
    status = dict(line.split(":\t", 1) for line in (resolver / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert sorted(path.name for path in (resolver / "root").rglob("*")) == [
        "etc",
        "hosts",
        "resolv.conf",
    ]

    os.kill(int(resolver.name), 9)
    assert "502 Bad Gateway" in docker.exec(id, *FETCH[1:], check=False).stderr
    assert internet.dialled == [PUBLIC]
