"""Fixtures shared by all end-to-end tests; docs/testing.md describes them."""

import pytest

from support import AGENTSBX, RUNC, AuditLog, Bundle, Docker, Policy, Runtime
from support.engine import running_engine
from support.network import listening
from support.policies import POLICY_NAMES
from support.runtimes import subreaper


@pytest.fixture(scope="session")
def engine():
    with running_engine():
        yield


@pytest.fixture
def docker(engine):
    client = Docker()
    yield client
    client.clean_up()


@pytest.fixture(scope="module")
def module_docker(engine):
    """For containers that the tests of one file share."""
    client = Docker()
    yield client
    client.clean_up()


@pytest.fixture(scope="session")
def listener():
    """(address, port) of a TCP listener on the fence's own loopback interface."""
    with listening() as address:
        yield address


@pytest.fixture
def audit():
    """The default policy's log. All tests share it: select records by id."""
    return AuditLog()


@pytest.fixture
def make_policy(tmp_path_factory):
    """make_policy(settings) writes a policy; pass its `runtime` to Docker."""
    made = []

    def make(settings=None):
        log = tmp_path_factory.mktemp("audit") / "log"
        made.append(Policy(POLICY_NAMES[len(made)], log, settings or {}))
        return made[-1]

    yield make
    for policy in made:
        policy.path.unlink(missing_ok=True)


@pytest.fixture
def make_bundle(tmp_path_factory):
    """make_bundle(*args, base="docker20-cgroupfs")"""
    return lambda *args, **options: Bundle(tmp_path_factory.mktemp("bundle"), args, **options)


@pytest.fixture
def make_runtime(tmp_path_factory):
    made = []

    def make(binary, policy=None):
        made.append(Runtime(binary, tmp_path_factory.mktemp("runtime"), policy))
        return made[-1]

    with subreaper():
        yield make
        for runtime in made:
            runtime.clean_up()


@pytest.fixture
def agentsbx(make_runtime, make_policy):
    """The binary under the default policy with a private log; see `policy.write` and `audit`."""
    return make_runtime(AGENTSBX, make_policy())


@pytest.fixture
def runc(make_runtime):
    return make_runtime(RUNC)
