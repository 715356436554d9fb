"""Signing in through oidc-provider, a real OpenID Connect provider."""

import re
import subprocess
from pathlib import Path

import pytest

from ringfence_console.sign_in import role_of
from ringfence_core.settings import Settings
from tests.console.support import Site
from tests.deploy.support import free_ports
from tests.harness import Stream


@pytest.fixture(scope="module")
def team_site(broker, tmp_path_factory, program, node_module):
    port, providers_port = free_ports(2)
    script, library = (
        Path(__file__).with_name("provider.mjs"),
        node_module("oidc-provider/lib/index.js"),
    )
    callback = f"http://127.0.0.1:{port}/sign-in/callback"
    command = [program("node"), script, library, str(providers_port), callback]
    settings = {
        "console_port": port,
        "console_token": None,
        "oidc_issuer": f"http://127.0.0.1:{providers_port}",
        "oidc_client_id": "ringfence",
        "oidc_client_secret": "the-clients-secret",
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
        try:
            assert "listening\n" in provider.stdout
            stream = Stream(broker, tmp_path_factory.mktemp("team"), "confluent")
            with stream, Site(stream, **settings) as site:
                yield site
        finally:
            provider.kill()


def sign_in(site, login):
    """Fill in the provider's two forms. Returns the client and its last answer."""
    client = site.client()
    answer = client.get("/sign-in?then=/models", follow_redirects=True)
    for prompt in ("login", "consent"):
        action = re.search(r'action="([^"]+)"', answer.text)[1]
        form = {"prompt": prompt, "login": login, "password": "any"}
        answer = client.post(action, data=form, follow_redirects=True)
    return client, answer


@pytest.mark.parametrize(
    ("role", "statuses"), [("viewer", [403, 403]), ("analyst", [200, 403]), ("admin", [200, 200])]
)
def test_a_person_gets_the_role_of_their_group(team_site, role, statuses):
    client, answer = sign_in(team_site, f"ringfence-{role}")
    assert (answer.status_code, answer.url.path) == (200, "/models")
    attempts = (
        client.post("/api/cases/next", headers={"origin": team_site.url}),
        client.get("/tokens"),
    )
    assert [each.status_code for each in attempts] == statuses
    assert client.get("/api/actions").json()[0]["author"] == f"ringfence-{role}@example.com"


def test_a_person_with_no_role_and_a_foreign_callback_get_no_session(team_site):
    client, answer = sign_in(team_site, "admin")
    assert answer.status_code == 403 and "has no role here" in answer.text
    other = team_site.client()
    other.get("/sign-in")
    assert other.get(str(answer.url)).status_code == 401
    assert [each.get("/api/cases").status_code for each in (client, other)] == [401, 401]
    assert "token" not in team_site.link and other.get("/?token=").status_code == 401


def test_roles_can_come_from_a_nested_claim_with_other_names():
    roles = '{"trust": "analyst", "staff": "viewer"}'
    settings = Settings(oidc_roles_claim="realm_access.roles", oidc_roles=roles)
    assert role_of({"realm_access": {"roles": ["staff", "trust"]}}, settings) == "analyst"
    assert role_of({"realm_access": {"roles": "distrust"}}, settings) is None
