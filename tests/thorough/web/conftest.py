import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service import CHURN, Service, require
from tests.thorough.web.tables import AWKWARD_INPUTS, awkward

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright runs an event loop in this thread, where other tests start their own."""
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page of a service. The test fails if the page throws, breaks its policy or reaches elsewhere."""
    context, faults = browser.new_context(permissions=["clipboard-read"]), []
    context.set_default_timeout(60_000)

    def open_page(service, path="/"):
        def check_request(request):
            if not request.url.removeprefix("blob:").startswith((f"{service.url}/", "data:")):
                faults.append(request.url)

        def check_message(message):
            # The browser logs each of the API's refusals, and a lost connection, which some tests ask for.
            if message.type == "error" and not re.search("responded with a status of 4|net::ERR_", message.text):
                faults.append(message.text)

        def answer(dialog):
            """A test sets `page.agrees` where it expects a question."""
            page.questions.append(dialog.message)
            if page.agrees is None:
                faults.append(dialog.message)
            dialog.accept() if page.agrees else dialog.dismiss()

        page = context.new_page()
        page.agrees, page.questions = None, []
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", answer)
        page.goto(service.url + path)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def key():
    return "a-key-that-only-these-tests-know"


@pytest.fixture(scope="session")
def keyed_service(tmp_path_factory, key):
    with Service(tmp_path_factory.mktemp("keyed"), api_key=key) as running:
        yield running


@pytest.fixture(scope="session")
def awkward_dataset(sqlite_service):
    return sqlite_service.upload(awkward())["id"]


@pytest.fixture
def binary(sqlite_service):
    """A model for each test, since the analyses that one adds would show on another's page."""
    return sqlite_service.train(CHURN, target="churned")


@pytest.fixture
def regression(sqlite_service, awkward_dataset):
    return sqlite_service.train(awkward_dataset, target="amount", features=AWKWARD_INPUTS)


@pytest.fixture(scope="session")
def multiclass(sqlite_service, awkward_dataset):
    penalty = {"type": "ridge", "n_lambdas": 10}
    return sqlite_service.train(awkward_dataset, target="kind", features=AWKWARD_INPUTS, penalty=penalty)
