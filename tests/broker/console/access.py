"""A viewer and an operator of one origin, whom a proxy signs in."""

import re

from common import (
    GIVEN,
    ORIGIN,
    assert_fits,
    button,
    card,
    dialog_of,
    expect_outcome,
    find,
    follow,
    meanwhile,
    press,
    turn_to,
)
from playwright.sync_api import expect
from proxy import Proxy

CARD = "4111-123"
STORY = ["Failed", "Waiting", "Delivered", "Failed", "Died"]


def behind_a_proxy(page):
    proxy = Proxy(GIVEN["router"], f"{GIVEN['folder']}/localhost.pem")
    proxy.sign_in("visitor@example.org", "another-team")
    page.goto(proxy.url)
    expect(page.get_by_role("main")).to_contain_text("visitor@example.org")
    expect(dialog_of(page)).to_have_count(0)

    proxy.sign_in("support@example.org", "support")
    page.reload()
    as_a_viewer(page, proxy.url)

    # Rights change while the page is open.
    proxy.sign_in("on-call@example.org", "payments")
    expect(page.locator("#person")).to_have_text("on-call@example.orgoperator")
    press(page, "Discard…")
    expect(dialog_of(page)).to_contain_text("deleted after 30 d")
    proxy.sign_in("support@example.org", "support")
    expect(dialog_of(page)).to_have_count(0)
    expect_outcome(page, "your rights have changed")
    proxy.sign_in("on-call@example.org", "payments")
    as_an_operator(page)

    proxy.has_expired = True
    expect(page.locator("#problems")).to_contain_text("Reload the page")
    expect(dialog_of(page)).to_have_count(0)
    assert not proxy.strays, proxy.strays


def as_a_viewer(page, url):
    main, events = page.get_by_role("main"), card(page, "Timeline").locator(".event strong")
    meanwhile("run", "pause", ORIGIN, "--group", "mail", "--why", "a migration")
    expect(page.locator("#person")).to_have_text("support@example.orgviewer")
    expect(card(page, "Top dead-letter reasons")).to_contain_text("AmountException")
    expect(main).not_to_contain_text("OtherTeams")
    expect(card(page, "Needs attention")).to_contain_text("a migration")
    expect(main.get_by_role("button")).to_have_count(0)
    turn_to(page, "Pauses and breakers")
    expect(main).to_contain_text("a migration")
    expect(main.get_by_role("button")).to_have_count(0)
    turn_to(page, "Dead letters")
    expect(main).to_contain_text("1 letter found")
    expect(main.get_by_role("button", disabled=False)).to_have_text(["Search"])

    # One box takes a key, a business id and a letter's number.
    for text, title in (
        ("order-7", "order-7"),
        ("invoice-9", "invoice-9"),
        ("#1", "dead letter #1"),
        ("1", "1"),
    ):
        find(page, text)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"The story of {title}")
        expect(events).to_have_text(STORY)
    expect(main).to_contain_text("so this is the story of dead letter #1")
    expect(main).not_to_contain_text(CARD)
    assert_fits(page)
    find(page, "theirs")
    expect(card(page, "Timeline")).to_contain_text(f"No such record was found. You see only {ORIGIN}.")
    page.go_back()
    expect(page.get_by_label("Find a record")).to_have_value("1")

    follow(card(page, "Where it is"), "Letter #1")
    expect(page).to_have_url(f"{url}#/letters/1")
    expect(card(page, "Value")).to_contain_text(re.compile(r'"card": "\[masked\]",\s+"amount": -7'))
    expect(main).not_to_contain_text(CARD)
    expect(main.get_by_role("button")).to_have_count(0)


def as_an_operator(page):
    dialog, value = dialog_of(page), card(page, "Value")
    history = page.get_by_role("list", name="History")

    # A download is a reveal, and has the real bytes.
    press(value, "Download…")
    dialog.get_by_label("Why").fill("for the provider")
    expect(dialog.get_by_label("Your name")).to_have_count(0)
    with page.expect_download() as download:
        press(dialog, "Reveal")
    assert download.value.path().read_bytes() == b"\0\0\0\0\x07\x10" + CARD.encode() + b"\x0d"
    expect(value).to_contain_text(CARD)
    expect(history).to_contain_text("Revealed by on-call@example.org: for the provider")
    press(value, "Mask again")
    expect(value).not_to_contain_text(CARD)

    # So is a repair. A value that does not fit its schema is refused, and the edit stays.
    press(page, "Repair…")
    press(dialog, "Reveal")
    editor = dialog.get_by_role("textbox", name="Value, as JSON")
    real = editor.input_value()
    assert CARD in real
    editor.fill(real.replace("-7", '"seven"'))
    dialog.get_by_label("Why").fill("a wrong sign")
    press(dialog, "Repair and redrive")
    expect(dialog.get_by_role("alert")).to_contain_text("amount")
    editor.fill(editor.input_value().replace('"seven"', "7"))
    press(dialog, "Repair and redrive")
    expect_outcome(page, "was repaired and redriven")
    expect(history.get_by_text("Revealed", exact=True)).to_have_count(2)
    expect(history).to_contain_text("Repaired and redriven by on-call@example.org: a wrong sign")
    expect(button(page, "Redrive…")).to_have_count(0)

    follow(page, "Its whole story")
    expect(card(page, "Timeline").locator(".event strong")).to_contain_text([*STORY, "Redriven"])
