"""Nobody gets in by default, and nobody gets further than their role."""

import re

import httpx2
import pytest

from ringfence_console import access, api, sign_in
from ringfence_console.pages import oversight, review
from ringfence_schemas.errors import RingfenceError
from tests.console.support import TOKEN, Site
from tests.harness import until

ROLES = ["stranger", "viewer", "analyst", "admin"]
NEEDS = {
    "stranger": "GET /sign-in, POST /sign-in, GET /sign-in/callback",
    "viewer": "GET /, GET /cases.csv, GET /search, GET /account, GET /alerts/1/appeal, GET /farms,"
    " GET /farms/1, GET /overview, GET /models, GET /deliveries, GET /api/cases, GET /api/search,"
    " GET /api/account, GET /api/farms, GET /api/farms/1, GET /api/actions, GET /api/weeks,"
    " GET /api/alerts/1/appeal, GET /api/models, GET /api/deliveries, GET /api/status,"
    " GET /api/models/shadow, GET /api/openapi.json, POST /sign-out",
    "analyst": "POST /next, POST /account/verdict, POST /actions/1/undo, POST /farms/1/count,"
    " POST /farms/1/verdict, POST /deliveries/retry, POST /api/cases/next, POST /api/verdicts,"
    " POST /api/farms/1/verdicts, POST /api/actions/1/undo, POST /api/deliveries/retry",
    "admin": "POST /account/forget, POST /models/1/promote, POST /models/1/rollback,"
    " POST /deliveries/1/discard, GET /tokens, POST /tokens, POST /tokens/1/revoke,"
    " DELETE /api/account, POST /api/models/1/promote, POST /api/models/rollback,"
    " DELETE /api/deliveries/1, GET /api/tokens, POST /api/tokens, DELETE /api/tokens/1,"
    " POST /models/1/shadow, POST /models/end-trial, POST /api/models/1/shadow,"
    " DELETE /api/models/shadow",
}
ROUTES = {route: role for role, routes in NEEDS.items() for route in routes.split(", ")}


def signed_in(site):
    browser = site.client()
    answer = browser.get("/overview", params={"token": TOKEN, "up_to": 5})
    assert answer.headers["location"] == "/overview?up_to=5"
    assert "httponly" in answer.headers["set-cookie"].lower()
    return browser


def test_the_walk_covers_every_route():
    routes = (route for each in (api, sign_in, review, oversight) for route in each.router.routes)
    found = {f"{m} {re.sub('{.*}', '1', route.path)}" for route in routes for m in route.methods}
    assert found == set(ROUTES)


@pytest.mark.parametrize("role", ROLES)
def test_each_route_lets_in_just_the_roles_that_it_should(site, role):
    for number, (route, needed) in enumerate(ROUTES.items()):
        client = site.client() if role == "stranger" else site.with_role(role, f"{role} {number}")
        answer = client.request(*route.split())
        if ROLES.index(role) < ROLES.index(needed):
            assert answer.status_code == (401 if role == "stranger" else 403), route
            assert "cheat" not in answer.text
        elif needed != "stranger":
            assert answer.status_code in (200, 204, 303, 404, 409, 422), route
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "set-cookie" not in answer.headers or route == "POST /sign-out"


def test_by_default_it_listens_on_loopback_and_prints_a_link_with_a_token(one_stream):
    console = one_stream.start("console", console_port=0)
    url, token = until(
        lambda: re.search(r"at (http://127\.0\.0\.1:\d+)/\?token=(.{40,})\n", console.output)
    ).groups()
    with httpx2.Client(base_url=url) as browser:
        assert browser.get("/").status_code == 401
        assert (
            "No accounts are ranked" in browser.get(f"/?token={token}", follow_redirects=True).text
        )
    assert console.output.count(token) == 1
    assert console.get("/readyz")[0] == 200 and console.metric("console_request_seconds_count") == 3
    console.terminate()
    assert console.wait(30) == 0


def test_a_short_token_is_refused_beyond_loopback(one_stream):
    with pytest.raises(RingfenceError, match="CONSOLE_TOKEN needs 16"):
        Site(one_stream, console_host="192.0.2.1", console_token="short")


def test_a_revoked_token_and_a_closed_session_stop_working(site):
    program = site.with_role("viewer", "leaver")
    assert program.get("/api/cases").status_code == 200
    (token,) = (each for each in site.get("/api/tokens") if each["name"].startswith("leaver"))
    assert site.client(token["id"]).get("/api/cases").status_code == 401
    site.admin.delete(f"/api/tokens/{token['id']}")
    assert program.get("/api/cases").status_code == 401

    browser = signed_in(site)
    cookies = {"cookie": "; ".join(map("=".join, browser.cookies.items()))}
    browser.post("/sign-out", headers={"origin": site.url})
    assert site.client().get("/", headers=cookies).status_code == 401


@pytest.mark.parametrize("origin", [None, "null", "http://127.0.0.1:1", "https://evil.example"])
def test_a_request_from_another_site_changes_nothing(site, origin):
    browser, ban = signed_in(site), {"params": {"entity": "p1"}, "data": {"label": "anomalous"}}
    forged = browser.post("/account/verdict", headers={"origin": origin} if origin else {}, **ban)
    assert forged.status_code == 403
    assert not site.get("/api/account", entity="p1")["verdicts"]
    assert browser.post("/next", headers={"origin": site.url}).status_code == 303


@pytest.mark.parametrize("then", ["https://evil.example", "//evil.example", "/\\evil", "/\t/evil"])
def test_signing_in_never_leads_to_another_site(site, then):
    answer = site.client().post("/sign-in", params={"then": then}, data={"token": TOKEN})
    assert answer.headers["location"] == "/"


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9", 200), ("127.0.0.1.evil.example", 400)]
)
def test_a_foreign_host_name_is_refused(site, host, status):
    assert site.admin.get("/api/cases", headers={"host": host}).status_code == status


def test_requests_past_the_limits_are_refused(site, monkeypatch):
    assert site.client().post("/api/verdicts", content=b" " * (2**20 + 1)).status_code == 413
    assert site.client().post("/api/verdicts", content=iter([b"{}"])).status_code == 411
    for body in (b"[" * 100_000, b'{"label": "normal", "entities": ["\\ud800"]}'):
        answer = site.admin.post(
            "/api/verdicts", content=body, headers={"content-type": "application/json"}
        )
        assert answer.status_code in (400, 422)
    hasty = site.with_role("viewer", "hasty")
    monkeypatch.setattr(access, "REQUESTS", 3)
    monkeypatch.setattr(access, "STRANGERS_REQUESTS", 3)
    for client in (hasty, site.client("a guess")):
        assert 429 in [client.get("/api/status").status_code for _ in range(8)]
