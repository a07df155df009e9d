"""A router with no archive: its figures, and what holds records back."""

import re
from datetime import UTC, datetime, timedelta

from common import (
    ORIGIN,
    PREFIX,
    SPELT_OUT,
    URL,
    assert_fits,
    button,
    card,
    dialog_of,
    expect_outcome,
    fail,
    follow,
    meanwhile,
    press,
    sign,
    tabs,
    turn_to,
)
from playwright.sync_api import expect

LONG_REASON = "<b>the provider is down</b>, " + "and this reason goes on, " * 12 + "to its end"


def figures(page):
    # By this clock, everything would be due by now.
    page.clock.set_system_time(datetime.now(UTC) + timedelta(hours=5))
    page.goto(URL)
    expect(page.locator("#health")).to_have_text("Ready")
    names = ["Overview", "Timers", "Pauses and breakers", "Subscriptions", "Mistakes"]
    expect(tabs(page)).to_contain_text(names)
    expect(tabs(page)).to_have_count(len(names))

    entry, last = (page.get_by_role("row", name=f"{PREFIX}_{tier}") for tier in ("500ms", "1h"))
    waiting, _, next_due = (last.get_by_role("cell").nth(column) for column in range(3))
    expect(entry).to_contain_text("entry")
    expect(waiting).to_have_text("7")
    expect(next_due).to_have_text(re.compile(r"^in [23](\.\d)? h$"))
    expect(page.get_by_role("img", name="tiers").locator(".step").last).to_contain_text("7 waiting")
    expect(page.locator(".totals")).to_contain_text("Timers3")

    # With no archive, a failure leads nowhere, and does not look as if it did.
    failing = card(page, "Failing now")
    expect(failing).to_contain_text("Nothing has failed in")
    fail("failing", failure_reason="TimeoutException: the provider is slow")
    fail("mistaken", retryable="false", **{"Retry-After": "30"})
    expect(failing).to_contain_text("TimeoutException")
    expect(failing.get_by_role("link")).to_have_count(0)
    coming_in, returned, _, late = (entry.get_by_role("cell").nth(column) for column in range(3, 7))
    for rate in (coming_in, returned):
        expect(rate).to_have_text(re.compile(r"[1-9].*/s"))
    expect(late).to_have_text(re.compile(r"[≤>] \d"))
    assert_fits(page)

    card(page, "Needs attention").get_by_role("link", name="subscription down").click()
    expect(page.locator(".item")).to_contain_text(f"{PREFIX}-billingdown")
    expect(page.locator(".item")).to_contain_text("so its records wait: cannot connect")
    expect(page.locator(".item")).to_contain_text(re.compile(r"invoices: lag 6Done0Failed\d+"))
    assert_fits(page)

    turn_to(page, "Mistakes")
    mistake = page.locator(".item").filter(has_text="Retry-After in place of retry_after")
    expect(mistake).to_contain_text(
        re.compile(r"Write the name exactly.*1 record · (just now|\d+ (s|min) ago)")
    )

    turn_to(page, "Timers")
    rows = card(page, "Live timers").locator("tbody tr")
    expect(rows).to_have_count(3)
    page.get_by_label("Id contains").fill("paid-1")
    page.keyboard.press("Enter")
    expect(rows).to_have_text([re.compile(r"unpaid-1.*in [23](\.\d)? h")])
    press(page, "Cancel the timer unpaid-1")
    press(dialog_of(page), "Cancel the timer")
    expect_outcome(page, "Cancelled the timer unpaid-1")
    page.go_back()
    follow(page, "unpaid-2")
    expect(card(page, "Timeline")).to_contain_text("Timer set")
    expect(card(page, "Where it is")).to_contain_text(re.compile(r"due in [23](\.\d)? h"))

    # A tier that is too deep to read says so.
    turn_to(page, "Overview")
    meanwhile("schedule many")
    expect(waiting).to_contain_text("about")
    expect(next_due).to_contain_text("or sooner")
    expect(page.locator(".totals")).to_contain_text("Waitingabout")

    page.goto(f"{URL}#/letters")
    expect(page.get_by_role("main")).to_contain_text("keeps no archive")


def holds(page):
    dialog, pauses = dialog_of(page), card(page, "Paused origins")
    misspelt = f"{PREFIX}-misspelt"

    def pause(origin, why, **fields):
        press(page, "Pause an origin…")
        dialog.get_by_label("Origin").fill(origin)
        for label, text in fields.items():
            dialog.get_by_label(label, exact=True).fill(text)
        sign(dialog, why)
        press(dialog, "Pause")

    page.goto(URL)
    expect(tabs(page)).to_have_text(["Overview", "Pauses and breakers1", "Mistakes"])
    expect(page.locator(f"#origins option[value={ORIGIN}]")).to_be_attached()
    turn_to(page, "Pauses and breakers")

    breakers = card(page, "Open breakers")
    expect(breakers).to_contain_text(f"{ORIGIN} (group payments)open{SPELT_OUT}Opened 1 h ago")
    press(breakers, f"Close the breaker of {ORIGIN} (group payments)")
    assert_fits(page)
    sign(dialog, "all poison")
    press(dialog, "Close the breaker")
    expect_outcome(page, "Closed the breaker")
    expect(breakers).to_contain_text("No breaker is open")

    pause(ORIGIN, LONG_REASON, **{"Only this group": "<i>mail</i>", "For": "a while"})
    expect(dialog.get_by_role("alert")).to_contain_text("a while")
    dialog.get_by_label("For", exact=True).fill("2h")
    press(dialog, "Pause")
    expect_outcome(page, f"Paused {ORIGIN} (group <i>mail</i>)")
    fail("held", origin_group="<i>mail</i>")
    expect(pauses).to_contain_text(re.compile(r"Ends in (2|1\.9) h · 1 held"))
    assert_fits(page)

    # By keyboard. Resuming asks, and gives the whole reason.
    button(pauses, f"Resume {ORIGIN} (group <i>mail</i>)").focus()
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text(LONG_REASON)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_outcome(page, "Resumed")
    expect(pauses).to_contain_text("Nothing is paused")

    # Someone else's pause is not replaced unasked.
    turn_to(page, "Overview")
    expect(page.locator(".totals")).not_to_contain_text("Held")
    turn_to(page, "Pauses and breakers")
    meanwhile("run", "pause", ORIGIN, "--by", "day-shift", "--why", "a migration")
    pause(ORIGIN, "mine now")
    expect(dialog.get_by_role("alert")).to_contain_text(re.compile("day-shift.*a migration"))
    dialog.get_by_label("Replace that pause").check()
    press(dialog, "Pause")
    expect_outcome(page, f"Paused {ORIGIN}.")
    pause(misspelt, "a slip")
    expect_outcome(page, "no topic has that name")

    # The row above goes, and the one under the pointer stays where it is.
    rows, resume = pauses.locator(".item"), button(pauses, f"Resume {ORIGIN}")
    expect(rows).to_contain_text([misspelt, ORIGIN])
    resume.hover()
    place = resume.bounding_box()
    meanwhile("run", "resume", misspelt)
    expect(rows.first).to_contain_class("gone")
    assert resume.bounding_box() == place
    page.mouse.move(0, 0)
    expect(rows).to_have_count(1)
