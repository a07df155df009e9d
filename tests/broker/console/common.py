"""What the Rust side of a test has given, and the steps that every part takes."""

import json
import sys

from playwright.sync_api import expect

GIVEN = json.loads(sys.argv[2])
PREFIX = GIVEN["prefix"]
URL = f"http://{GIVEN['router']}/"
ORIGIN = f"{PREFIX}-orders"
# What the hostile text must look like on the page.
SPELT_OUT = GIVEN["hostile"].replace("\x1b", "‹U+001B›").replace("\u202e", "‹U+202E›")
WAIT_LIMIT_MS = 90_000


def meanwhile(*words):
    """Has the Rust side do something, and waits until it has."""
    print(json.dumps(words), flush=True)
    return json.loads(input())


def fail(key, **headers):
    meanwhile("fail", key, *(word for pair in headers.items() for word in pair))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tabs(page):
    return page.get_by_role("navigation", name="Pages").get_by_role("link")


def turn_to(page, name):
    tabs(page).filter(has_text=name).click()


def dialog_of(page):
    return page.locator("dialog[open]")


def sign(dialog, why="the cause is mended"):
    dialog.get_by_label("Your name").fill("on-call")
    dialog.get_by_label("Why").fill(why)


def find(page, text):
    page.get_by_label("Find a record").fill(text)
    page.keyboard.press("Enter")


def expect_outcome(page, text):
    """It is shown, and can be dismissed."""
    outcome = page.locator(".outcome").filter(has_text=text)
    press(outcome, "Dismiss")
    expect(outcome).to_have_count(0)


def assert_fits(page):
    """Nothing makes the page or an open dialog scroll sideways, in a narrow window or a wide one."""
    for width in (400, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        too_wide = page.locator("html, dialog[open], .card").evaluate_all(
            "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.ariaLabel ?? it.tagName)"
        )
        assert not too_wide, f"{too_wide} at {width} px"
