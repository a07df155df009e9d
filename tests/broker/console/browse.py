"""Runs one part of the console's tests in Chromium, and fails on anything that the page complains of."""

import importlib
import shutil
import sys
from urllib.parse import urlsplit

from common import WAIT_LIMIT_MS
from playwright.sync_api import expect, sync_playwright


def main():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "this test needs chromium on PATH; scripts/test installs it"
    file, function = sys.argv[1].split(".")
    expect.set_options(timeout=WAIT_LIMIT_MS)
    complaints = []

    def logged(message):
        # Chromium logs every request that fails, and the tests make the API's fail on purpose.
        failure = "Failed to load resource" in message.text and "/api/" in message.location["url"]
        if message.type in ("error", "warning") and not failure:
            complaints.append(f"{message.text} at {message.location['url']}")

    def requested(request):
        if urlsplit(request.url.removeprefix("blob:")).hostname != "127.0.0.1":
            complaints.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        # The proxy's certificate is self-signed.
        page = browser.new_context(
            ignore_https_errors=True, viewport={"width": 1280, "height": 900}
        ).new_page()
        page.set_default_timeout(WAIT_LIMIT_MS)
        page.on("console", logged)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", requested)
        try:
            getattr(importlib.import_module(file), function)(page)
        except Exception:
            print(page.url, page.locator("body").inner_text(), *complaints, sep="\n", file=sys.stderr)
            raise
    assert not complaints, complaints


main()
