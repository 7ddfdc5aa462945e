"""nnplay operators, and the page that is made from it."""

import onnx.defs
from invoking import ROOT, report, succeed


def test_the_page_of_operators_is_current():
    page = (ROOT / "docs" / "operators.md").read_text()
    assert page == succeed("operators").stdout, "run: nnplay operators > docs/operators.md"


def test_each_operator_is_registered_once_under_a_name_that_onnx_has():
    operators = [(each["domain"], each["name"]) for each in report("operators")["operators"]]
    assert len(operators) == len(set(operators))
    unknown = {name for domain, name in operators if not domain and not onnx.defs.has(name)}
    withdrawn = "Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh"
    assert unknown == {"SimplifiedLayerNormalization", *withdrawn.split()}
