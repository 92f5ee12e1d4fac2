"""Ways to use the console, as a person would."""

import json
import os
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.service import require

ENDLESS = {"model": {"type": "forest", "n_trees": 2000}, "cv": {"folds": 100, "repeats": 5}}


def card(page, heading):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=heading))


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).press("Enter")


def field(scope, name):
    return scope.locator(f'[name="{name}"]')


def section(page, name):
    """Opens a section of a model's page, such as "Use it"."""
    page.get_by_role("link", name=name, exact=True).press("Enter")
    return page


def open_id(page):
    return page.url.rpartition("/")[2].partition("?")[0]


def trained(page, service):
    """Presses Train, and gives the model whose page opens."""
    press(page, "Train")
    expect(card(page, "Metrics")).to_be_visible()
    return service.get(f"/models/{open_id(page)}")


def downloaded(scope, button):
    with scope.page.expect_download() as download:
        press(scope, button)
    return Path(download.value.path()).read_bytes()


def run_curl(scope, *, cwd=None, **environment):
    """Copies the command as a user would, and hands it to a real shell."""
    require("curl")
    scope.locator("summary", has_text="curl").click()
    press(scope, "Copy")
    command = scope.page.evaluate("navigator.clipboard.readText()")
    assert environment.get("BETAHAT_API_KEY", "Bearer") not in command
    environment["PATH"] = os.environ["PATH"]
    return json.loads(subprocess.check_output(["sh", "-c", command], cwd=cwd, env=environment))
