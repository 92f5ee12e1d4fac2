"""Every code in docs/codes.md has a provocation: a row in one of the tables, or a test marked with `provokes`."""

import importlib

import pytest

from tests.codes import test_errors, test_limits, test_warnings
from tests.codes.provoking import ERROR_STATUSES, WARNING_CODES, confirm, provokes
from tests.servers import ROOT


def codes_of_marked_tests():
    for folder in ("codes", "thorough", "thorough.blocks"):
        for path in ROOT.joinpath("tests", *folder.split(".")).glob("test_*.py"):
            module = importlib.import_module(f"tests.{folder}.{path.stem}")
            for name, test in vars(module).items():
                if name.startswith("test_") and callable(test):
                    yield from getattr(test, "provokes", ())


def test_every_documented_error_is_provoked():
    assert {*test_errors.PROVOCATIONS, *test_limits.FILES_OVER_A_LIMIT, *codes_of_marked_tests()} == set(ERROR_STATUSES)


def test_every_documented_warning_is_provoked():
    assert set(test_warnings.PROVOCATIONS) == WARNING_CODES


def test_a_marked_test_fails_unless_it_confirms_each_of_its_codes(sqlite_service):
    @provokes("not_found", "disk_full")
    def claims_too_much():
        confirm(sqlite_service.http.get("/nothing"), "not_found")

    with pytest.raises(AssertionError, match="did not confirm"):
        claims_too_much()
