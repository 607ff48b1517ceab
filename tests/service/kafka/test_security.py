"""SASL over TLS, and the least rights that docs/kafka.md lists."""

import re
import subprocess

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from devtools.broker import free_port, running
from tests.service.harness import Deployment
from tests.support import site_lines

PASSWORD = "only-for-this-test"


@pytest.fixture(scope="module")
def guarded(new_broker, need, tmp_path_factory):
    """A broker, whose plain listener is for the tests, and the settings for its guarded one."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config"
    settings = {
        "more.listeners": f",SASL_SSL://127.0.0.1:{port}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        jaas.format("plain"): (
            "org.apache.kafka.common.security.plain.PlainLoginModule"
            f' required user_som="{PASSWORD}";'
        ),
        jaas.format(
            "scram-sha-512"
        ): "org.apache.kafka.common.security.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=som,password={PASSWORD}]"]
    with running(new_broker(settings, format_options=scram)) as broker:
        yield broker, f"127.0.0.1:{port}", folder / "cert"


def start(
    guarded, launch, *, withheld=(), password=PASSWORD, mechanism="PLAIN", library="kafka-python"
):
    broker, address, certificate = guarded
    deployment = Deployment(broker.address, launch)
    deployment.send(site_lines(2000))
    group, topic = deployment.group, ResourceType.TOPIC
    rights = {
        (topic, deployment.input): "READ",
        (topic, deployment.output): "WRITE",
        (topic, f"{deployment.output}-segments"): "CREATE READ WRITE",
        (topic, f"{group}-views"): "CREATE READ WRITE DELETE DESCRIBE_CONFIGS",
        (topic, f"{group}-state"): "CREATE READ WRITE DELETE DESCRIBE_CONFIGS",
        (ResourceType.GROUP, group): "READ",
        (ResourceType.TRANSACTIONAL_ID, f"{group}-"): "WRITE",
    }
    acls = []
    for (kind, name), operations in rights.items():
        match = ACLResourcePatternType["PREFIXED" if name.endswith("-") else "LITERAL"]
        for operation in operations.split():
            granted = "DESCRIBE" if (name.removeprefix(group), operation) in withheld else operation
            acls.append(
                ACL(
                    "User:som",
                    "*",
                    ACLOperation[granted],
                    ACLPermissionType.ALLOW,
                    ResourcePattern(kind, name, match),
                )
            )
    with deployment.admin() as admin:
        admin.create_acls(acls)
    deployment.settings |= {
        "kafka.security_protocol": "SASL_SSL",
        "kafka.sasl_mechanism": mechanism,
        "kafka.username": "som",
        "kafka.ca_file": certificate,
    }
    return deployment, deployment.serve(
        "--bootstrap-servers", address, library=library, STREAM_SOM_KAFKA_PASSWORD=password
    )


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sasl_over_tls_with_the_least_rights(guarded, launch, library, mechanism):
    deployment, service = start(guarded, launch, mechanism=mechanism, library=library)
    service.counted(2000)
    assert PASSWORD not in service.get("/metrics")[1]
    service.stop()
    assert len(deployment.published()) > 20
    assert PASSWORD not in service.log


def test_a_wrong_password(guarded, launch):
    service = start(guarded, launch, password="not-the-one")[1]
    assert "login" in service.failure(2)
    assert "not-the-one" not in service.log


def test_a_denied_output_topic_commits_nothing(guarded, launch, library):
    deployment, service = start(guarded, launch, withheld=[("-out", "WRITE")], library=library)
    assert re.search(f"denied access to the topic .*{deployment.output}[ ;]", service.failure(1))
    assert not deployment.state().ordered  # only views that publish nothing were committed


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (("-views", "CREATE"), "--config retention.ms=-1"),
        (("-state", "DELETE"), "delete old records"),
        (("", "READ"), "the group"),
        (("-", "WRITE"), "transactional ids"),
    ],
)
def test_a_missing_right_is_named(guarded, launch, right, message):
    assert message in start(guarded, launch, withheld=[right])[1].failure(1)
