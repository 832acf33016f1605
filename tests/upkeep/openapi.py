"""Sends schemathesis's requests to a daemon of this test's own, and checks each reply against openapi.json.

tests/all runs it in an empty project, with `coyard` on PATH and a temporary COYARD_HOME.
"""

import json
import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import hypothesis
import pytest
import requests
import schemathesis
import urllib3
from schemathesis.specs.openapi import checks

PROJECT = os.getcwd()
HOME = Path(os.environ["COYARD_HOME"])
CHECKS = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]

SETTINGS = hypothesis.settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)

document = schemathesis.openapi.from_path(Path(__file__).parents[2] / "schemas/openapi.json")
schema = document.exclude(path=["/api/v1/daemon/stop", "/api/v1/session", "/ws/v1/events"])


def harmless(body):
    """Whatever was generated, the daemon only ever runs `true`, in the temporary project."""
    try:
        body = json.loads(body)
    except ValueError:
        return b"{"
    if isinstance(body, dict):
        body.pop("env", None)
        safe = {"project": PROJECT, "cwd": PROJECT, "argv": ["true"], "commands": ["true"], "args": []}
        for fields in (body, body.get("request")):
            if isinstance(fields, dict):
                fields.update({name: value for name, value in safe.items() if name in fields})
    return json.dumps(body).encode()


class Connection(urllib3.connection.HTTPConnection):
    def _new_conn(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        connection.connect(str(HOME / "coyard.sock"))
        return connection


class Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = Connection


class OverTheSocket(requests.adapters.HTTPAdapter):
    """Every request passes through here, and goes to the temporary daemon whatever its URL says."""

    pool = Pool("coyard")

    def get_connection_with_tls_context(self, *_, **__):
        return self.pool

    def send(self, request, **options):
        url, safe = urlsplit(request.url), {"project": PROJECT, "wait": "0"}
        query = [(name, safe.get(name, value)) for name, value in parse_qsl(url.query, keep_blank_values=True)]
        request.url = url._replace(query=urlencode(query)).geturl()
        if request.body:
            request.body = harmless(request.body)
            request.headers["Content-Length"] = str(len(request.body))
        return super().send(request, **{**options, "proxies": {}})


session = requests.Session()
session.trust_env = False
session.mount("http://", OverTheSocket())


@pytest.fixture(scope="module")
def ids():
    """Starts the daemon, with one of each thing for the paths that name one."""
    # With only these on its PATH, it cannot find a real agent.
    programs = HOME.with_name("programs")
    programs.mkdir()
    for name in ("coyard", "git", "sh", "true", "echo"):
        (programs / name).symlink_to(shutil.which(name))
    env = {name: os.environ[name] for name in ("COYARD_HOME", "COYARD_CONFIG")}
    env |= {"PATH": str(programs), "HOME": str(HOME.parent)}

    def run(*words):
        return subprocess.run(words, env=env, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def coyard(*words):
        return json.loads(run("coyard", "--json", *words))["data"]

    Path("coyard.toml").write_text('[actions.a]\nrun = "true"\n[services.s]\nrun = "echo up"\noneshot = true\n')
    run("git", "init", "-q")
    run("git", "add", ".")
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "Start")
    coyard("up")
    coyard("agent", "add", "helper")
    coyard("send", "operator", "hello")
    task = coyard("task", "create", "A task")["task_id"]
    return {
        "tasks": task,
        "assignments": coyard("task", "claim", task)["assignment_id"],
        "operations": coyard("run", "--", "echo", "hello")["operation"]["id"],
    }


def exchange(case):
    response = case.call(base_url="http://coyard", session=session)
    assert response.status_code != 500, f"{case.as_curl_command()}\n{response.text}"
    case.validate_response(response, checks=CHECKS)
    return response


@schema.parametrize()
@hypothesis.settings(SETTINGS, max_examples=12)
def test_generated_requests(case, ids):
    # A generated token or ID would only ever be refused.
    for name in [name for name in case.headers or {} if name.lower() == "authorization"]:
        del case.headers[name]
    exchange(case)
    if "{id}" in case.path:
        case.path_parameters = {"id": ids[case.path.split("/")[3]]}
        exchange(case)


READS = [path for path, methods in document.raw_schema["paths"].items() if "get" in methods and "/api/" in path]
# It takes a descriptor, which only the CLI sends.
READS.remove("/api/v1/services/{service}/terminal")


@pytest.mark.parametrize("path", READS)
def test_each_read_can_succeed(path, ids):
    operation = document[path]["GET"]
    names = [parameter["name"] for parameter in operation.definition.raw["parameters"]]
    known = {"project": PROJECT, "service": "s", "text": "up", "path": "coyard.toml", "operation_id": ids["operations"]}
    query = {name: value for name, value in known.items() if name in names}
    if path.endswith("log-search"):
        del query["operation_id"]
    parameters = {"id": ids[path.split("/")[3]]} if "{id}" in path else {}
    response = exchange(operation.Case(path_parameters=parameters, query=query))
    assert response.status_code == 200, response.text


def test_generated_submissions(ids):
    """One route takes every kind, so it gets many more requests, with headers that let them through."""
    accepted = set()

    @hypothesis.given(document["/api/v1/operations"]["POST"].as_strategy())
    @hypothesis.settings(SETTINGS, max_examples=300)
    def submit(case):
        case.headers, case.query = {"Idempotency-Key": str(uuid.uuid4())}, {}
        for name in ("operation_id", "umask", "terminal", "expected"):
            case.body.pop(name, None)
        if exchange(case).status_code == 202:
            accepted.add(case.body["kind"])

    submit()
    assert len(accepted) >= 5, accepted


def test_stopping(ids):
    assert exchange(document["/api/v1/daemon/stop"]["POST"].Case(body={})).status_code == 200
