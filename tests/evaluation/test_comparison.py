import csv

import pytest
from scipy import stats

from mmhoi.evaluation.comparison import Comparison

PLAIN, OURS = [10, 30, 50, 20], [12, 33, 51, 24]


def comparison(name="ours", seeds=4):
    runs = {"plain": [{"m": x} for x in PLAIN[:seeds]], name: [{"m": x} for x in OURS[:seeds]]}
    return Comparison(runs, range(seeds), "plain")


def test_differences_are_paired():
    lead = comparison().difference("ours", "m")
    assert (lead.low, lead.high) == pytest.approx(
        stats.ttest_rel(OURS, PLAIN).confidence_interval()
    )
    scores, leads = comparison().tables(["m", "absent"])
    assert scores.rows[0] == ("plain", "27.50 ± 17.08", "-")
    assert leads.rows == [("ours", "+2.50 (+0.45, +4.55)*", "-")]


def test_one_seed_has_no_spread():
    one = comparison(seeds=1)
    assert [table.rows[-1][1] for table in one.tables(["m"])] == ["12.00", "+2.00"]
    assert one.summary_csv().splitlines()[-1] == "ours,m,1,12.0,,plain,2.0,,"


def test_names_stay_text():
    odd = comparison(r"=a_b|<i>&\x")
    table = odd.tables(["m"])[0]
    assert r"| =a_b\|\<i\>\&\\x |" in table.markdown()
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}\&\textbackslash{}x &" in table.latex()
    assert list(csv.reader(odd.runs_csv().splitlines()))[-1] == [r"'=a_b|<i>&\x", "3", "24"]
