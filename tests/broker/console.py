"""Uses the console as the person on call would. console.rs writes the records, and checks Kafka after."""

import os
import re
import shutil
import sys
from datetime import UTC, datetime

from confluent_kafka import Producer
from playwright.sync_api import expect, sync_playwright

PART, ADDRESS, PREFIX, TOKEN, HOSTILE = sys.argv[1:]
URL = f"http://{ADDRESS}/"
ORIGIN = f"{PREFIX}-orders"
# What HOSTILE must look like on the page.
SPELT_OUT = HOSTILE.replace("\x1b", "‹U+001B›").replace("\u202e", "‹U+202E›")
WAIT_LIMIT_MS = 90_000


def hand_over(key, **headers):
    producer = Producer({"bootstrap.servers": os.environ["TEST_BROKERS"]})
    producer.produce(f"{PREFIX}_500ms", "value", key, headers={"origin_topic": ORIGIN, **headers})
    assert producer.flush(WAIT_LIMIT_MS / 1000) == 0


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def sign(dialog, why="the cause is mended"):
    dialog.get_by_label("Your name").fill("on-call")
    dialog.get_by_label("Why").fill(why)


def assert_fits(page):
    """Nothing makes the page or an open dialog scroll sideways, in a wide window or a narrow one."""
    for width in (400, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        too_wide = page.locator("html, dialog[open], #detail-body").evaluate_all(
            "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.id || one.tagName)"
        )
        assert not too_wide, f"{too_wide} at {width} px"


def tiers(page):
    expect(page.locator("#health")).to_have_text("Ready")
    expect(page.get_by_text('archive = "sqlite:dead-letters.db"')).to_be_visible()
    entry, last = (page.get_by_role("row", name=f"{PREFIX}_{tier}") for tier in ("500ms", "1h"))
    expect(entry).to_contain_text("entry")
    expect(last.get_by_role("cell").first).to_have_text("7")
    expect(page.get_by_role("img", name="tiers").locator(".step").last).to_contain_text("7 waiting")
    expect(page.locator("#totals")).to_contain_text("Timers3")

    subscriptions = page.get_by_role("region", name="Subscriptions")
    expect(subscriptions).to_contain_text(f"{PREFIX}-billingdown")
    expect(subscriptions).to_contain_text("so its records wait: cannot connect")
    expect(subscriptions).to_contain_text(re.compile(r"invoices: lag 6 · 0 done, \d+ failed"))

    hand_over("failing", failure_reason="TimeoutException: the provider is slow")
    expect(page.locator("#failing")).to_contain_text("TimeoutException")
    coming_in, returned, _, late = (entry.get_by_role("cell").nth(column) for column in range(3, 7))
    for rate in (coming_in, returned):
        expect(rate).to_have_text(re.compile(r"[1-9].*/s"))
    expect(late).to_have_text(re.compile(r"≤ \d"))

    mistakes = page.get_by_role("region", name="Likely mistakes")
    expect(mistakes).to_be_hidden()
    hand_over("mistaken", retryable="false", **{"Retry-After": "30"})
    expect(mistakes).to_contain_text(re.compile("Retry-After in place of retry_after · 1× · .*(now|ago)"))
    expect(mistakes).to_contain_text("Write the name exactly")

    dialog, pauses = page.locator("#pause-dialog"), page.get_by_role("region", name="Paused origins")
    for origin in (ORIGIN, f"{PREFIX}-misspelt"):
        expect(pauses).not_to_contain_text("no topic has that name")
        press(page, "Pause an origin…")
        dialog.get_by_label("Origin").fill(origin)
        sign(dialog, "<b>the provider is down</b>")
        press(dialog, "Pause")
        expect(dialog).to_be_hidden()
    expect(pauses).to_contain_text("no topic has that name")
    expect(pauses.get_by_text("<b>the provider is down</b>")).to_have_count(2)
    assert_fits(page)
    press(pauses, f"Resume {ORIGIN}")
    expect(pauses.get_by_role("button", name="Resume")).to_have_count(1)

    press(page, "Pause an origin…")
    dialog.get_by_label("Origin").fill(ORIGIN)
    dialog.get_by_label("Only this group").fill("<i>mail</i>")
    dialog.get_by_label("For", exact=True).fill("a while")
    sign(dialog)
    press(dialog, "Pause")
    expect(dialog.get_by_role("alert")).to_contain_text("a while")
    dialog.get_by_label("For", exact=True).fill("2h")
    press(dialog, "Pause")
    expect(pauses).to_contain_text("(group <i>mail</i>)")
    hand_over("held", origin_group="<i>mail</i>")
    expect(pauses).to_contain_text("1 held · ends in 2 h")
    expect(page.locator("#totals")).to_contain_text("Held1")
    press(pauses, f"Resume {ORIGIN} (group <i>mail</i>)")
    expect(page.locator("#totals")).not_to_contain_text("Held")

    breakers, dialog = page.get_by_role("region", name="Open breakers"), page.locator("#breaker-dialog")
    expect(breakers).to_contain_text(f"{ORIGIN} (group payments)open")
    expect(breakers).to_contain_text(f"{SPELT_OUT}Opened 1 h ago")
    press(breakers, f"Close the breaker of {ORIGIN} (group payments)")
    assert_fits(page)
    sign(dialog, "all poison")
    press(dialog, "Close the breaker")
    expect(breakers).to_be_hidden()


def dead_letters(page):
    rows, matches = page.locator("#letters tr"), page.locator("#matches")
    search, detail, action = page.locator("#filter"), page.locator("#detail"), page.locator("#action")

    def look_for(label, text, found):
        search.get_by_label(label, exact=True).fill(text)
        press(search, "Search")
        expect(matches).to_have_text(re.compile(f"^{found} letters? found"))

    def open_letter(business_id):
        look_for("Business ID", business_id, 1)
        rows.filter(has=page.get_by_role("cell", name=business_id, exact=True)).get_by_role("button").click()

    def confirm(button, outcome):
        sign(action)
        press(action, button)
        expect(action).to_contain_text(f"Finished. {outcome}.")
        press(action, "Done")

    def close_letter(history):
        expect(detail.get_by_role("region", name="History")).to_contain_text(history)
        press(detail, "Close")

    # The token is asked for until it is right, and then kept.
    login = page.locator("#login")
    login.get_by_label("Token").fill("not-the-token")
    press(login, "Sign in")
    expect(login.get_by_text("did not accept")).to_be_visible()
    login.get_by_label("Token").fill(TOKEN)
    press(login, "Sign in")
    expect(page.locator("#health")).to_have_text("Ready")
    page.reload()

    # Paging and searching.
    expect(matches).to_have_text("59 letters found")
    expect(rows).to_have_count(50)
    press(page, "Older")
    expect(rows).to_have_count(9)
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    press(page, "Newer")
    expect(rows).to_have_count(50)
    look_for("Reason contains", "parseexception", 3)
    page.reload()
    expect(rows).to_have_count(3)
    search.get_by_label("Since").fill("the other day")
    press(search, "Search")
    expect(page.locator("#letters-error")).to_be_visible()
    press(search, "Clear all")

    # Other people's text stays text.
    open_letter("hostile")
    for part in ("Reason", "Value", "Trace", "Headers"):
        expect(detail.get_by_role("region", name=part)).to_contain_text(SPELT_OUT)
    expect(rows).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator(":is(main, dialog) :is(img, script)")).to_have_count(0)
    assert_fits(page)
    press(detail, "Discard…")
    confirm("Discard 1 letter", "1 of 1 discarded")
    close_letter("Discarded by on-call: the cause is mended")

    # Three repairs: of the text, of the origin alone, and of a binary value.
    open_letter("typo")
    expect(detail.get_by_role("region", name="Value")).to_contain_text('"id": 12345678901234567890')
    expect(detail.get_by_role("region", name="Trace")).to_contain_text("Prices.java:7")
    press(detail, "Repair…")
    value = action.get_by_role("textbox", name="Value", exact=True)
    mended = value.input_value().replace("EURO", "EUR")
    value.fill(mended[:-1])
    expect(action).to_contain_text("no longer valid JSON")
    value.fill(mended)
    confirm("Repair and redrive 1 letter", "1 of 1 redriven")
    close_letter(mended)

    open_letter("misrouted")
    press(detail, "Repair…")
    action.get_by_label("Send to origin").fill(f"{PREFIX}-other")
    confirm("Repair and redrive 1 letter", "1 of 1 redriven")
    close_letter(f"{PREFIX}-other")

    open_letter("binary")
    expect(detail.get_by_role("region", name="Value")).to_contain_text("ff")
    press(detail, "Repair…")
    expect(action.get_by_text("The value is binary")).to_be_visible()
    file = {"name": "value.bin", "mimeType": "application/octet-stream", "buffer": b"\x00\xfd mended"}
    action.get_by_label("Replace the value with a file").set_input_files(file)
    confirm("Repair and redrive 1 letter", "1 of 1 redriven")
    close_letter("Repaired and redriven by on-call")

    # A reason selects its letters. One that arrives after the preview is left alone.
    reason = page.locator("#reasons").get_by_role("button", name="TimeoutException")
    expect(reason).to_contain_text(f"{ORIGIN} · rejected")
    reason.click()
    expect(matches).to_have_text("55 letters found")
    press(page, "Redrive matching…")
    expect(action).to_contain_text("55 letters will be written")
    expect(action).to_contain_text(f"{ORIGIN} · TimeoutException")
    before_late = datetime.now(UTC).isoformat()
    hand_over("late", failure_reason="TimeoutException: the provider is slow", retryable="false")
    expect(page.locator("#open-total")).to_have_text("56 open")
    action.locator("[name=rate]").fill("1")
    sign(action)
    press(action, "Redrive 55 letters")
    expect(action).to_contain_text(re.compile(r"[1-9] of 55 redriven"))
    press(action, "Stop")
    expect(action).to_contain_text(re.compile(r"Stopped\. \d+ of 55 redriven\.This is redrive 4"))
    left = 55 - int(re.findall(r"(\d+) of 55", action.inner_text())[0])
    press(action, "Done")
    expect(matches).to_have_text(f"{left + 1} letters found")
    search.locator("[name=until]").evaluate("(field, time) => field.value = time", before_late)
    press(search, "Search")
    press(page, "Redrive matching…")
    expect(action).to_contain_text(f"{left} letters will be written")
    action.locator("[name=rate]").fill("100")
    confirm(f"Redrive {left} letters", f"{left} of {left} redriven")
    search.locator("[name=until]").evaluate("field => field.value = ''")
    press(search, "Search")
    expect(matches).to_have_text("1 letter found")

    # An age counts from the preview.
    search.locator("[name=until]").evaluate("field => field.value = '1ms'")
    press(search, "Search")
    press(page, "Discard matching…")
    with page.expect_request("**/api/discard") as request:
        confirm("Discard 1 letter", "1 of 1 discarded")
    assert request.value.post_data_json["filter"]["until"].endswith("Z")

    # What was discarded can still be redriven.
    expect(page.get_by_text("No dead letter matches.")).to_be_visible()
    search.get_by_label("State").first.select_option("discarded")
    rows.get_by_role("cell", name="late", exact=True).click()
    press(detail, "Redrive…")
    confirm("Redrive 1 letter", "1 of 1 redriven")
    close_letter("Redriven by on-call")


def main():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "this test needs chromium on PATH; scripts/test installs it"
    expect.set_options(timeout=WAIT_LIMIT_MS)
    complaints = []

    def logged(message):
        # Chromium logs every refusal, and a wrong token, a bad filter or no archive is meant to be refused.
        refusal = "status of 4" in message.text and message.location["url"].startswith(f"{URL}api/")
        if message.type in ("error", "warning") and not refusal:
            complaints.append(f"{message.text} at {message.location['url']}")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        page.set_default_timeout(WAIT_LIMIT_MS)
        page.on("console", logged)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: request.url.startswith(URL) or complaints.append(request.url))
        page.goto(URL)
        try:
            {"tiers": tiers, "dead_letters": dead_letters}[PART](page)
        except Exception:
            print(page.locator("body").inner_text(), *complaints, sep="\n", file=sys.stderr)
            raise
    assert not complaints, complaints


main()
