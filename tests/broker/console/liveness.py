"""No figure looks live unless it is."""

import re

from common import GIVEN, ORIGIN, URL, card, dialog_of, fail, meanwhile, press, sign, turn_to
from playwright.sync_api import expect
from proxy import Proxy

# Each text that the first tier's rate of returns has had.
WATCH_RATE = """() => {
    window.rates = [];
    const note = () => window.rates.push(document.querySelector(".tiers td:nth-of-type(5)")?.textContent);
    new MutationObserver(note).observe(document, { subtree: true, childList: true, characterData: true });
}"""


def expect_stale(page, cards):
    expect(page.locator("#health")).to_have_text("No live data")
    expect(page.locator(".card.stale mark")).to_contain_text(["Stale: read"] * cards)
    expect(page.locator(".card:not(.stale)")).to_have_count(0)


def expect_live(page):
    expect(page.locator("#health")).to_have_text("Ready")
    expect(page.locator(".stale")).to_have_count(0)


def expect_a_dash_until_there_is_a_rate(page):
    expect(page.locator(".tiers td:nth-of-type(5)").first).to_contain_text("/s")
    rates = [text for text in page.evaluate("window.rates") if text]
    assert "–" in rates, rates
    return rates


def start_to_pause(page):
    press(page, "Pause an origin…")
    dialog_of(page).get_by_label("Origin").fill(ORIGIN)
    sign(dialog_of(page))


def frozen(page):
    page.add_init_script(f"({WATCH_RATE})()")
    page.goto(URL)
    assert expect_a_dash_until_there_is_a_rate(page)[0] == "–"
    expect(card(page, "Top dead-letter reasons")).to_contain_text("0 open")
    start_to_pause(page)

    meanwhile("freeze")
    press(dialog_of(page), "Pause")
    press(dialog_of(page), "Close")
    expect(page.locator(".outcome")).to_contain_text("waiting for the router")
    expect_stale(page, 4)
    meanwhile("thaw")
    # On a slow machine, its time limit may have passed.
    expect(page.locator(".outcome")).to_contain_text(re.compile(f"Paused {ORIGIN}|may have been done"))
    expect(card(page, "Needs attention")).to_contain_text(f"{ORIGIN}paused")
    expect(page.locator(".stale")).to_have_count(0)


def outages(page):
    proxy = Proxy(GIVEN["router"])
    page.goto(proxy.url)
    expect(card(page, "Failing now")).to_contain_text("Nothing has failed in")
    fail("failing", failure_reason="TimeoutException")
    expect(card(page, "Failing now")).to_contain_text("TimeoutException")

    # The new process has counted nothing yet.
    meanwhile("stop")
    expect_stale(page, 3)
    page.evaluate(WATCH_RATE)
    proxy.router = meanwhile("start")
    expect_live(page)
    expect_a_dash_until_there_is_a_rate(page)
    expect(card(page, "Failing now")).not_to_contain_text("TimeoutException")

    start_to_pause(page)
    meanwhile("lose kafka")
    press(dialog_of(page), "Pause")
    press(dialog_of(page), "Close")
    expect_stale(page, 3)
    expect(page.locator(".outcome.bad")).to_contain_text("Pause an origin: ")
    page.reload()
    expect(page.locator(".card [role=alert]")).to_have_count(3)
    meanwhile("find kafka")
    expect_live(page)

    turn_to(page, "Pauses and breakers")
    meanwhile("run", "pause", ORIGIN, "--why", "a migration")
    expect(card(page, "Paused origins")).to_contain_text("a migration")
    meanwhile("await the pause")
    fail("held")
    expect(card(page, "Paused origins")).to_contain_text("1 held")
    meanwhile("delete the pauses")
    expect(page.locator("#problems")).to_contain_text("_pauses")
    expect(card(page, "Paused origins")).to_contain_text("a migration")
