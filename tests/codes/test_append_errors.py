"""The errors of appending, provoked as a user would meet them."""

from tests.codes.provoking import confirm, provokes
from tests.service import ok


@provokes("columns_differ", "several_parts")
def test_other_columns_and_reading_again(caller):
    first = ok(caller.upload("x,y\n1,2\n"))["id"]
    confirm(caller.upload("x,z\n3,4\n", append_to=first), "columns_differ")
    grown = ok(caller.post("/datasets?wait=100", append_to=first, rows=[{"y": 4, "x": 3}]))
    assert (grown["n_rows"], grown["append_to"]) == (2, first)
    confirm(caller.post("/datasets", **{"from": grown["id"]}), "several_parts")
