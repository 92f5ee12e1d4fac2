"""The column map on the architecture page is the one that training makes of the page's table."""

import numpy as np

from app.training.cv.experiment import read_and_split, set_up
from app.training.data.designs import read_designs
from app.training.data.folds import FINAL
from tests.servers import ROOT


def table_on_the_page(first_heading):
    """Its rows, without the headings at the top and on the left."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    lines = page.split(f"\n\n| {first_heading} |")[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]


def test_five_folds_and_the_final_fit_share_one_design(store):
    x, colour, tested_in = table_on_the_page("Row")
    table = store({"x": x, "colour": colour, "y": np.arange(10) * 1.5})
    plan = table.plan({"target": "y", "features": ["x", "colour"], "penalty": "none", "cv": "interleaved"})
    experiment = set_up(plan, read_and_split(plan, table.source))

    [round_] = experiment.scheme.rounds([*experiment.scheme.outer_fits, FINAL])
    [shared] = read_designs(plan.candidates[0], round_, experiment.observed, table.source)

    assert experiment.scheme.fold_of_row(0).tolist() == list(map(int, tested_in))
    assert [shared.learned[fold].numbers.fill[0] for fold in (0, 4)] == [5, 4]
    assert shared.folds[4].columns.toarray().tolist() == np.array(table_on_the_page("Base column"), float).tolist()
