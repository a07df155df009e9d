"""Dead letters, one by one and in bulk."""

import re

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
    turn_to,
)
from playwright.sync_api import expect

TIMEOUT = "com.example.shop.payments.providers.internal.transport.TimeoutException"


def rows_of(page):
    return card(page, "Letters").locator("tbody tr")


def expect_found(page, count):
    expect(card(page, "Letters").get_by_role("status")).to_have_text(re.compile(f"^{count} letters? found"))


def look_for(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    press(page, "Search")


def sign_in(page):
    """The token is asked for until it is right."""
    login = dialog_of(page)
    for token, complaint in (("   ", "Spaces alone"), ("not-the-token", "does not accept")):
        login.get_by_label("Token").fill(token)
        press(login, "Sign in")
        expect(login.get_by_role("alert")).to_contain_text(complaint)
    login.get_by_label("Token").fill("the-token-of-this-test")
    press(login, "Sign in")


def one_by_one(page):
    dialog, value = dialog_of(page), card(page, "Value")
    history = page.get_by_role("list", name="History")

    def open_letter(key):
        page.goto(f"{URL}#/letters")
        look_for(page, "Key or business id", key)
        expect_found(page, 1)
        rows_of(page).get_by_role("cell", name=key, exact=True).click()
        expect(value).to_be_visible()
        return page.url.rsplit("/", 1)[1]

    def repair(outcome):
        sign(dialog)
        press(dialog, "Repair and redrive")
        expect_outcome(page, outcome)

    # An address of an earlier release.
    page.goto(f"{URL}#origin={ORIGIN}&state=all")
    sign_in(page)
    expect(page).to_have_url(f"{URL}#/letters?origin={ORIGIN}&state=all")
    expect(page.get_by_label("State", exact=True)).to_have_value("all")
    expect_found(page, 5)

    # A click that leaves a field is not lost. Other people's text stays text.
    expect(rows_of(page).filter(has_text="hostile")).to_contain_text("<img src=x onerror=alert(1)>")
    page.get_by_label("Reason contains").fill("half typed")
    rows_of(page).get_by_role("cell", name="hostile", exact=True).click(delay=200)
    expect(page).to_have_url(re.compile(r"#/letters/\d+$"))
    page.reload()
    for part in ("Reason", "Value", "Trace", "Headers"):
        expect(card(page, part)).to_contain_text(SPELT_OUT)
    expect(page.locator("main :is(img, script)")).to_have_count(0)
    assert_fits(page)
    press(page, "Discard…")
    sign(dialog)
    press(dialog, "Discard")
    expect_outcome(page, "was discarded")
    expect(history).to_contain_text("Discarded by on-call (typed): the cause is mended")
    page.go_back()
    expect(page.get_by_label("Origin", exact=True)).to_have_value(ORIGIN)

    # An edit survives Escape, Back and a refusal.
    open_letter("typo")
    expect(value).to_contain_text('"id": 12345678901234567890')
    expect(value).to_contain_text("Köln")
    press(page, "Repair…")
    editor = dialog.get_by_role("textbox", name="Value", exact=True)
    mended = editor.input_value().replace("EURO", "EUR")
    editor.fill(mended[:-1])
    expect(dialog.locator("input:invalid[type=checkbox]")).to_have_accessible_name(
        re.compile("no longer valid JSON")
    )
    editor.fill(mended)
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(dialog).to_contain_text("Your edit will be lost")
    press(dialog, "Keep editing")
    page.go_back()
    expect(dialog).to_contain_text("Your edit will be lost")
    page.go_forward()
    expect(value).to_be_attached()
    press(dialog, "Keep editing")
    assert_fits(page)
    repair("was repaired and redriven")
    history.get_by_text("What was sent").click()
    expect(history).to_contain_text('"currency": "EUR"')

    # Bytes that a text area would change are not offered as text.
    open_letter("misrouted")
    press(page, "Repair…")
    dialog.get_by_label("Send to origin").fill(f"{PREFIX}-other")
    expect(editor).to_have_count(0)
    repair("was repaired and redriven")

    open_letter("0xff0001")
    with page.expect_download() as download:
        press(value, "Download")
    assert download.value.path().read_bytes() == b"\x00\xff\r binary"
    press(page, "Repair…")
    file = dialog.get_by_label("Replace the value with a file")
    file.set_input_files({"name": "huge", "mimeType": "", "buffer": bytes((10 << 20) + 1)})
    sign(dialog)
    press(dialog, "Repair and redrive")
    expect(dialog.get_by_role("alert")).to_contain_text("10 MiB at most")
    file.set_input_files({"name": "mended", "mimeType": "", "buffer": b"\x00\xfd mended"})
    repair("was repaired and redriven")

    # Someone else is quicker.
    number = open_letter("contested")
    expect(value).to_contain_text("The value is empty")
    press(page, "Repair…")
    editor.fill("too late")
    meanwhile("run", "dlq", "redrive", number, "--by", "day-shift", "--why", "it was fine", "--yes")
    sign(dialog)
    press(dialog, "Repair and redrive")
    expect(dialog.get_by_role("alert")).to_contain_text(re.compile("redriven by day-shift.*it was fine"))
    button(dialog, "Cancel").dblclick()
    expect(dialog).to_contain_text("Your edit will be lost")
    press(dialog, "Throw it away")
    expect(page.locator(".heading .badge")).to_have_text("redriven")
    expect(button(page, "Repair…")).to_have_count(0)

    page.goto(f"{URL}#/letters/999")
    expect(card(page, "What happened").get_by_role("alert")).to_contain_text("999")
    press(page, "Sign out")
    expect(dialog).to_contain_text("needs a token")


def in_bulk(page):
    rows, dialog = rows_of(page), dialog_of(page)
    page.goto(URL)
    reasons = card(page, "Top dead-letter reasons")
    expect(reasons).to_contain_text("77 open, with 3 more reasons than these")
    follow(reasons, "All reasons")
    expect(card(page, "Reasons").locator("tbody tr")).to_have_count(23)
    assert_fits(page)

    # Pages have addresses and open at the top, and Back returns to the place.
    follow(page, TIMEOUT)
    expect_found(page, 55)
    expect(rows).to_have_count(50)
    name = rows.first.locator(".failure bdi")
    assert name.evaluate(
        "name => name.scrollWidth <= name.clientWidth && name.textContent.startsWith('Timeout')"
    )
    follow(page, "Older")
    expect(rows).to_have_count(5)
    page.go_back()
    expect(page.get_by_role("link", name="Older")).to_be_in_viewport()
    page.go_forward()
    page.reload()
    expect(rows).to_have_count(5)
    expect(button(page, "Older")).to_be_disabled()
    follow(page, "Newer")
    expect(rows).to_have_count(50)
    expect(page.get_by_role("heading", name="Dead letters")).to_be_in_viewport()

    look_for(page, "Since", "the other day")
    expect(card(page, "Letters").get_by_role("alert")).to_contain_text("an age like 2h")
    look_for(page, "Since", "2020-12-29 03:04")
    expect_found(page, 55)

    # An action does not go ahead without what is typed and not yet searched for.
    page.get_by_label("Key or business id").fill("no-such-key ")
    press(page, "Discard matching…")
    expect_outcome(page, "Check the letters")
    expect(page).to_have_url(re.compile("key_or_id=no-such-key(&|$)"))
    expect(dialog).to_have_count(0)
    page.go_back()
    expect_found(page, 55)

    # A letter that dies after the preview is left alone, and the list offers it.
    first = rows.first.get_by_role("link").inner_text()
    press(page, "Redrive matching…")
    expect(dialog).to_contain_text("55 letters will be written")
    fail("late", failure_reason=f"{TIMEOUT}: still slow", retryable="false")
    expect(page.get_by_text("Show 1 new letter")).to_be_visible()
    expect(rows.first.get_by_role("link")).to_have_text(first)
    rate = dialog.get_by_label("Letters a second")
    rate.fill("99999999999")
    assert rate.evaluate("field => field.validity.rangeOverflow")
    rate.fill("1")
    sign(dialog)
    press(dialog, "Redrive 55 letters")

    # The redrive outlives the page.
    progress, state = card(page, "Progress"), page.locator(".heading .badge")
    expect(page).to_have_url(f"{URL}#/redrives/1")
    page.reload()
    expect(progress).to_contain_text(re.compile(r"[1-9]\d* of 55 sent"))
    press(page, "Stop")
    expect_outcome(page, "Stopped redrive 1")
    expect(state).to_have_text("stopped")
    expect(progress).to_contain_text("not yet tried")
    assert_fits(page)
    press(page, "Resume…")
    rate.fill("1000")
    press(dialog, "Resume")
    expect_outcome(page, "Resumed redrive 1")
    expect(state).to_have_text("finished")
    expect(progress).to_contain_text("55 of 55 sent")

    meanwhile("fail again", "timeout-3")
    turn_to(page, "Redrives")
    expect(card(page, "Latest redrives").get_by_role("cell").nth(5)).to_have_text("1")
    follow(page, "Redrive 1")
    expect(card(page, "What came of it")).to_contain_text("Died again1")
    follow(page, "Their new letters")
    expect(rows).to_have_text([re.compile("timeout-3")])
    rows.click()
    expect(card(page, "What happened")).to_contain_text("Redriven from")

    # A discard that is stopped says what is left. This one's request is held back.
    page.goto(f"{URL}#/letters?key_or_id=rare&until=1ms")
    held = []
    page.route("**/api/discard", lambda route: held.append(route))
    press(page, "Discard matching…")
    sign(dialog)
    press(dialog, "Discard 22 letters")
    press(dialog, "Stop")
    expect_outcome(page, "stopped, with 22 of 22 letters left")
    for route in held:
        route.abort()
    page.unroute("**/api/discard")

    # An age counts from the preview.
    press(page, "Discard matching…")
    sign(dialog)
    with page.expect_request("**/api/discard") as request:
        press(dialog, "Discard 22 letters")
    assert request.value.post_data_json["filter"]["until"].endswith("Z")
    expect_outcome(page, "Discarded 22 of 22 letters")
    page.mouse.move(0, 0)
    expect(page.get_by_text("No dead letter matches.")).to_be_visible()

    # Failures with no reason lead to those letters alone.
    turn_to(page, "Overview")
    expect(card(page, "Failing now")).not_to_contain_text("Measuring")
    fail("unexplained", retryable="false")
    card(page, "Failing now").get_by_role("link", name="(no reason given)").click()
    expect(rows).to_have_text([re.compile("unexplained")])
    follow(page, "Clear all")
    expect_found(page, 3)
