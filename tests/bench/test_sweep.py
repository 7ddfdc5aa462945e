"""The sweep of operators leaves none out."""

from operators import left_out
from sweep import all_cases


def test_every_operator_has_a_case():
    cases = list(all_cases())
    assert left_out(cases) == set()
    others = [case for case in cases if all(node.name != "Det" for node in case.nodes())]
    assert left_out(others) == {("", "Det")}
