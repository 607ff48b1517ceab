"""Logins over TLS, and the least rights that docs/kafka.md lists."""

import base64
import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from devtools.broker import free_port, jars, running
from stream_som.errors import UserError
from stream_som.service.kafka.clients.login import login
from stream_som.service.kafka.cluster import connected
from stream_som.service.kafka.tables import follow_tables
from stream_som.settings.kafka import Kafka
from tests.service.harness import Deployment
from tests.support import ROOT, site_lines

PASSWORD = "only-for-this-test"
MODULE = "org.apache.kafka.common.security.{}LoginModule required"
POLICY = """
public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void configure(java.util.Map<String, ?> settings) {}
    public void close() {}
    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("banned"))
            throw new org.apache.kafka.common.errors.PolicyViolationException("ask the admins");
    }
}
"""


@pytest.fixture(scope="module")
def guarded(new_broker, need, tmp_path_factory):
    """A broker with a plain listener for the tests, one for SASL, and one for certificates."""
    folder, sasl_port, tls_port = tmp_path_factory.mktemp("tls"), free_port(), free_port()
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1",
        f"pkey -in key -out locked -aes256 -passout pass:{PASSWORD}",
    ):
        subprocess.run(
            [need("openssl"), *command.split()], cwd=folder, check=True, capture_output=True
        )
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config"
    settings = {
        "more.listeners": f",SASL_SSL://127.0.0.1:{sasl_port},SSL://127.0.0.1:{tls_port}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "cert",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        jaas.format("plain"): f'{MODULE.format("plain.Plain")} user_som="{PASSWORD}";',
        jaas.format("scram-sha-512"): f"{MODULE.format('scram.Scram')};",
        jaas.format("oauthbearer"): (
            f'{MODULE.format("oauthbearer.OAuthBearer")} unsecuredLoginStringClaim_sub="broker";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "create.topic.policy.class.name": "Policy",
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=som,password={PASSWORD}]"]
    broker = new_broker(settings, format_options=scram)
    (source := broker.folder / "Policy.java").write_text(POLICY)
    subprocess.run([need("javac"), "-proc:none", "-cp", f"{jars()}/*", source], check=True)
    with running(broker):
        sasl = {
            "bootstrap_servers": f"127.0.0.1:{sasl_port}",
            "security_protocol": "SASL_SSL",
            "ca_file": str(folder / "cert"),
            "username": "som",
        }
        yield SimpleNamespace(plain=broker.address, sasl=sasl, tls_port=tls_port, folder=folder)


def unsigned_token():
    """Kafka's own validator for tests takes these."""
    parts = ({"alg": "none"}, {"sub": "som", "iat": time.time() - 1, "exp": time.time() + 900})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join([*encoded, b""]).decode()


@pytest.fixture(scope="module")
def token_url():
    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            known = base64.b64encode(f"som:{PASSWORD}".encode()).decode()
            right = self.headers["Authorization"] == f"Basic {known}"
            self.send_response(200 if right and form == b"grant_type=client_credentials" else 401)
            self.end_headers()
            self.wfile.write(
                json.dumps({"access_token": unsigned_token(), "expires_in": 900}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def grant(deployment, rights):
    acls = []
    for (kind, name), operations in rights.items():
        match = ACLResourcePatternType["PREFIXED" if name.endswith("-") else "LITERAL"]
        pattern = ResourcePattern(kind, name, match)
        acls += [
            ACL("User:som", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)
            for operation in operations
        ]
    with deployment.admin() as admin:
        admin.create_acls(acls)


def start(guarded, launch, library, withheld=(), settings=None):
    deployment = Deployment(guarded.plain, launch)
    deployment.send(site_lines(2000))
    group, topic = deployment.group, ResourceType.TOPIC
    written = "CREATE READ WRITE DESCRIBE_CONFIGS"
    rights = {
        (topic, deployment.input): "READ",
        (topic, f"{deployment.input}-erasures"): written,
        (topic, deployment.output): written,
        (topic, f"{deployment.output}-segments"): written,
        (topic, f"{group}-views"): f"{written} DELETE",
        (topic, f"{group}-state"): f"{written} DELETE",
        (ResourceType.GROUP, group): "READ",
        (ResourceType.TRANSACTIONAL_ID, f"{group}-"): "WRITE",
    }
    for (kind, name), operations in rights.items():
        rights[kind, name] = [
            "DESCRIBE" if (name.removeprefix(group), operation) == withheld else operation
            for operation in operations.split()
        ]
    grant(deployment, rights)
    deployment.settings |= {f"kafka.{key}": value for key, value in guarded.sasl.items()}
    servers = ["--bootstrap-servers", deployment.settings.pop("kafka.bootstrap_servers")]
    variables = {"STREAM_SOM_KAFKA_PASSWORD": PASSWORD}
    return deployment, deployment.serve(*servers, library=library, settings=settings, **variables)


def reaches(**settings):
    with connected(Kafka(**settings)) as cluster:
        return cluster.brokers().size == 1


def test_the_least_rights_are_enough(guarded, launch, library, token_url, monkeypatch):
    oauth = {"kafka.sasl_mechanism": "OAUTHBEARER", "kafka.oauth_token_url": token_url}
    deployment, service = start(guarded, launch, library, settings=oauth)
    service.counted(2000)
    assert PASSWORD not in service.get("/metrics")[1]
    service.stop()
    assert PASSWORD not in service.log

    monkeypatch.setenv("STREAM_SOM_KAFKA_PASSWORD", PASSWORD)
    with_no_right_to_a_group = Kafka(**guarded.sasl, library=library)
    keys = set()
    for rows in follow_tables(with_no_right_to_a_group, [deployment.output], threading.Event()):
        assert not rows.problem
        keys.update(key.decode() for key in rows.keys)
        if rows.caught_up:
            break
    assert keys == deployment.table().keys() != set()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_password_is_taken_or_refused(guarded, library, mechanism, monkeypatch):
    settings = guarded.sasl | {"library": library, "sasl_mechanism": mechanism}
    monkeypatch.setenv("STREAM_SOM_KAFKA_PASSWORD", PASSWORD)
    assert reaches(**settings)
    monkeypatch.setenv("STREAM_SOM_KAFKA_PASSWORD", "not-the-one")
    impatient = {"bootstrap_timeout_ms": 1500} if library == "kafka-python" else {}
    with pytest.raises(UserError, match="refused the login") as refusal:
        reaches(**settings, client=impatient)
    assert "not-the-one" not in str(refusal.value)


def test_tokens_from_a_file_and_from_an_issuer(guarded, library, token_url, tmp_path, monkeypatch):
    settings = guarded.sasl | {"library": library, "sasl_mechanism": "OAUTHBEARER"}
    with pytest.raises(UserError, match="OAUTHBEARER needs"):
        reaches(**settings)
    (tmp_path / "token").write_text(unsigned_token())
    monkeypatch.setenv("STREAM_SOM_KAFKA_TOKEN_FILE", str(tmp_path / "token"))
    assert reaches(**settings, oauth_extensions={"logicalCluster": "a"})
    monkeypatch.setenv("STREAM_SOM_KAFKA_PASSWORD", "not-the-one")
    with pytest.raises(UserError, match="oauth_token_url refused the login"):
        reaches(**settings, oauth_token_url=token_url)


def test_msk_iam_offers_the_broker_a_signed_token(guarded, library, tmp_path, monkeypatch):
    """Signing is local. Only MSK can accept the token, so this broker must turn it down."""
    made_up = {
        "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in made_up.items():
        monkeypatch.setenv(name, value)
    settings = guarded.sasl | {"library": library, "sasl_mechanism": "AWS_MSK_IAM"}
    # The address is only read here, for its region.
    named = settings | {"bootstrap_servers": "b-1.site.kafka.eu-west-1.amazonaws.com:9098"}
    mechanism, _, token, _ = login(Kafka(**named))
    signed = base64.urlsafe_b64decode(token().value + "==").decode()
    assert mechanism == "OAUTHBEARER"
    assert re.search(r"kafka-cluster%3AConnect.*AKIDEXAMPLE%2F\d+%2Feu-west-1.*Signature=", signed)
    impatient = {"bootstrap_timeout_ms": 1500} if library == "kafka-python" else {}
    with pytest.raises(UserError, match="refused the login"):
        reaches(**settings, aws_region="eu-west-1", client=impatient)


def test_a_certificate_with_an_encrypted_key(guarded, library, monkeypatch):
    settings = {
        "bootstrap_servers": f"127.0.0.1:{guarded.tls_port}",
        "library": library,
        "security_protocol": "SSL",
        "ca_file": str(guarded.folder / "cert"),
        "cert_file": str(guarded.folder / "cert"),
        "key_file": str(guarded.folder / "locked"),
    }
    with pytest.raises(UserError, match="STREAM_SOM_KAFKA_KEY_PASSWORD"):
        reaches(**settings)
    monkeypatch.setenv("STREAM_SOM_KAFKA_KEY_PASSWORD", PASSWORD)
    assert reaches(**settings)


def test_confluent_takes_its_own_settings_and_leaves_kafka_python_alone(guarded, launch, tmp_path):
    (tmp_path / "kafka.py").write_text("raise SystemExit('kafka-python was imported')")
    deployment = Deployment(guarded.plain, launch)
    deployment.send(site_lines(1000))
    prefixed = (ResourceType.TOPIC, ResourceType.TRANSACTIONAL_ID)
    rights = {(kind, f"{deployment.group}-"): ["ALL"] for kind in prefixed}
    grant(deployment, rights | {(ResourceType.GROUP, deployment.group): ["ALL"]})
    own = {
        "security.protocol": "sasl_ssl",
        "ssl.ca.location": guarded.folder / "cert",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "som",
        "sasl.password": PASSWORD,
        "log_level": 3,
    }
    deployment.serve(
        *("--bootstrap-servers", guarded.sasl["bootstrap_servers"]),
        library="confluent",
        settings={f"kafka.client.{key}": value for key, value in own.items()},
        PYTHONPATH=f"{tmp_path}:{ROOT}",
    ).counted(1000)


def test_a_topic_policy_ends_the_service_with_its_reason(guarded, launch, library):
    service = Deployment(guarded.plain, launch).serve("--group", "banned", library=library)
    assert re.search(r"POLICY_VIOLATION \(ask the admins\).*kafka-topics.sh", service.failure(1))


def test_a_denied_output_topic_commits_nothing(guarded, launch, library):
    deployment, service = start(guarded, launch, library, ("-out", "WRITE"))
    assert re.search(f"denied access to the topic .*{deployment.output}[ ;]", service.failure(1))
    assert not deployment.state().figures.ordered  # only views that publish nothing were committed


def test_a_missing_right_is_named(guarded, launch, library):
    messages = {
        ("-views", "CREATE"): "--config retention.ms=-1",
        ("-state", "DELETE"): "delete old records",
        ("-out", "DESCRIBE_CONFIGS"): "the settings of the topic",
        ("", "READ"): "the group",
        ("-", "WRITE"): "transactional ids",
    }
    services = {right: start(guarded, launch, library, right)[1] for right in messages}
    for right, service in services.items():
        assert messages[right] in service.failure(1)
