"""The main jobs in Chromium, by keyboard alone, and an accessibility check of every page."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.support import MARKUP, SECRET, TOKEN, Site
from tests.deploy.support import free_ports


@pytest.fixture
def page(browser):
    """It fails the test on a script error, a breach of the policy, or a request to another host."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        assert faults == []


def go(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    go(page, "Enter")


def check_everywhere(page, axe):
    """In light and dark, wide and narrow."""
    page.evaluate(axe.read_text())
    for scheme, width in (("light", 1280), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        assert [(v["id"], v["nodes"][0]["html"]) for v in violations] == [], page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url


def test_a_verdict_is_one_key_and_undo_is_another(site, page):
    page.goto(f"{site.url}/?token={TOKEN}&kind=unusual")
    assert "token" not in page.url
    go(page, "r")
    first = page.inner_text("h1")
    page.keyboard.press("n")
    page.keyboard.type("<b>bot</b>, surely")
    page.keyboard.press("Enter")
    go(page, "b")
    assert page.inner_text("h1") != first
    expect(page.get_by_role("status")).to_contain_text(f"Banned {first}")
    go(page, "u")
    assert page.inner_text("h1") == first
    expect(page.locator(".note")).to_have_text("<b>bot</b>, surely")
    go(page, "s")
    assert page.inner_text("h1") != first


def test_a_farm_is_counted_banned_and_undone_whole(site, page):
    (farm,) = site.get("/api/farms")
    page.goto(f"{site.url}/?token={TOKEN}")
    search(page, farm["id"])
    page.keyboard.type("jx")
    go(page, "b")
    assert page.inner_text("h1") == "Ban 29 accounts?"
    go(page, "Enter")
    assert site.get(f"/api/farms/{farm['id']}")["verdicts"] == {"anomalous": 29, "undecided": 1}
    go(page, "u")
    expect(page.locator(".summary")).to_contain_text("30 undecided")


def test_the_list_takes_verdicts_only_on_the_row_in_focus(site, page):
    page.goto(f"{site.url}/?token={TOKEN}&kind=unusual")
    actions = len(site.get("/api/actions"))
    page.keyboard.type("cjjj")
    third, fourth = page.locator(".cases .subject a").all_inner_texts()[2:4]
    go(page, "c")
    expect(page.get_by_role("status")).to_contain_text(f"Cleared {third}")
    assert len(site.get("/api/actions")) == actions + 1
    assert page.locator(".cases a:focus").all_inner_texts() in ([fourth], [])
    go(page, "u")


def test_an_appeal_prints_and_a_hostile_name_stays_text(site, page):
    page.goto(f"{site.url}/?token={TOKEN}")
    search(page, site.get("/api/account", entity=MARKUP)["alerts"][0]["alert_id"])
    assert page.inner_text("h1") == MARKUP.replace("\n\x1b", r"\n\x1b")
    page.get_by_text("Reproduce for an appeal").click()
    page.emulate_media(media="print")
    expect(page.locator("h1")).to_have_text("The alert was reproduced")
    expect(page.locator("nav")).to_be_hidden()
    assert page.locator("main img").count() == 0


def test_every_full_page_is_accessible(site, page, node_module):
    axe, (farm,) = node_module("axe-core/axe.min.js"), site.get("/api/farms")
    alert_id = site.get("/api/account", entity="cheat")["alerts"][0]["alert_id"]
    done = site.decide("normal", "p1", note="fine")["id"]
    page.goto(f"{site.url}/?token={TOKEN}")
    for path in (
        *("", f"account?entity={quote(MARKUP)}", f"account?entity=p1&done={done}"),
        *(f"alerts/{alert_id}/appeal", "overview", "models", "farms", f"farms/{farm['id']}"),
    ):
        page.goto(f"{site.url}/{path}")
        check_everywhere(page, axe)
    go(page, "c")
    check_everywhere(page, axe)
    page.keyboard.press("?")
    expect(page.locator("dialog")).to_be_visible()
    check_everywhere(page, axe)


def test_every_empty_page_says_what_to_do_and_is_accessible(one_stream, page, node_module):
    hook = {"webhook_url": f"http://127.0.0.1:{free_ports(1)[0]}/", "webhook_secret": SECRET}
    with Site(one_stream, **hook) as site:
        for path, text in {
            "": "Enter the value of CONSOLE_TOKEN",
            f"?token={TOKEN}": "No accounts are ranked yet",
            "farms": "No farm has been found",
            "models": "ringfence train",
            "overview": "This week",
            "deliveries": "Nothing is stuck",
            "tokens": "No program has a token",
            "search?q=x": "Nothing was found",
            "account?entity=x": "No account is named",
        }.items():
            page.goto(f"{site.url}/{path}")
            expect(page.locator("main")).to_contain_text(text)
            check_everywhere(page, node_module("axe-core/axe.min.js"))
