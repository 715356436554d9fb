"""One real broker with ACLs, and a listener for each kind of security."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from deploy.local_kafka import free_port, local_cluster
from tests.harness import until

PASSWORD = "correct-horse-battery"
PROTOCOLS = {
    "PLAINTEXT": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
}


@dataclass
class Secured:
    folder: Path
    addresses: dict[str, str]
    admin: AdminClient
    password: str = PASSWORD

    def settings(self, listener, mechanism="PLAIN", user="owner"):
        """`owner` and the client's certificate may do anything, and `limited` only what it gets."""
        protocol = PROTOCOLS[listener]
        values = {"bootstrap_servers": self.addresses[listener], "security_protocol": protocol}
        if "SSL" in protocol:
            values["ssl_ca_file"] = self.folder / "ca.pem"
        if "SASL" in protocol:
            values["sasl_mechanism"], values["sasl_username"] = mechanism, user
            values["sasl_password_file"] = self.folder / "password"
        if listener == "MUTUAL":
            values["ssl_certificate_file"] = self.folder / "client.pem"
            values["ssl_key_file"] = self.folder / "client.key"
            values["ssl_key_password_file"] = self.folder / "password"
        return values


def make_certificates(folder):
    def issue(name, options):
        command = f"openssl req -x509 -newkey rsa:2048 -subj /CN={name} -days 2 {options}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command.split(), *files], cwd=folder, check=True, capture_output=True)

    (folder / "password").write_text(f"{PASSWORD}\n")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for authority in ("ca", "stranger"):
        issue(authority, "-nodes -addext keyUsage=keyCertSign")
    issue("broker", f"-nodes {signed} -addext subjectAltName=IP:127.0.0.1")
    issue("client", f"-passout file:password {signed}")
    pair = [(folder / f"broker.{kind}").read_text() for kind in ("key", "pem")]
    (folder / "keystore.pem").write_text("".join(pair))


def properties(folder, addresses):
    module = "org.apache.kafka.common.security"
    users = f'user_owner="{PASSWORD}" user_limited="{PASSWORD}"'
    logins = {
        "plain": f"{module}.plain.PlainLoginModule required {users};",
        "scram-sha-256": f"{module}.scram.ScramLoginModule required;",
        "scram-sha-512": f"{module}.scram.ScramLoginModule required;",
        # This login checks a token's subject and expiry, and takes it unsigned.
        "oauthbearer": f"{module}.oauthbearer.OAuthBearerLoginModule required"
        ' unsecuredLoginStringClaim_sub="owner";',
    }
    protocols = PROTOCOLS | {"CONTROLLER": "PLAINTEXT"}
    return {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        **{
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
            for listener in ("sasl", "sasltls")
            for mechanism, login in logins.items()
        },
        # With this, the broker ends a connection when its token expires.
        "connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:owner;User:CN=client",
        "num.partitions": 1,
    }


@pytest.fixture(scope="session")
def secured(broker, tmp_path_factory):
    if broker.why_embedded:
        pytest.skip(f"needs real Apache Kafka, and {broker.why_embedded}")
    folder = tmp_path_factory.mktemp("secured")
    make_certificates(folder)
    ports = {name: free_port() for name in PROTOCOLS}
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    with local_cluster([ports["PLAINTEXT"]], properties(folder, addresses)):
        admin = AdminClient({"bootstrap.servers": addresses["PLAINTEXT"], "log_level": 0})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4096)
            change = UserScramCredentialUpsertion("owner", info, PASSWORD.encode())
            admin.alter_user_scram_credentials([change])["owner"].result()

        def known():
            owner = admin.describe_user_scram_credentials().result().get("owner")
            return owner and len(owner.scram_credential_infos) == 2

        until(known)
        yield Secured(folder, addresses, admin)
