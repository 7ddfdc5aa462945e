"""The tree ensembles of ai.onnx.ml, on random trees."""

import numpy as np
import pytest
from onnx import numpy_helper

from forests import FEATURES, below, features, ml_model, ml_node, regressor, tree_attributes
from harness import NnplayError, assert_close, check, convert, node, rand, refusal, reseed

ROWS = {"x": ["n", FEATURES]}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def feeds(*counts, dtype=np.float32):
    return [{"x": features(rows, dtype)} for rows in counts or (1, 77)]


def classifier(classes, targets_of, trees=7, low=-1, **attributes):
    attributes |= tree_attributes("class", targets_of, trees, low=low)
    labels = [3, 7, -1, 4][:classes]
    nodes = [ml_node("TreeEnsembleClassifier", "x", "y z", classlabels_int64s=labels, **attributes)]
    return ml_model(nodes, ROWS, "y z")


def test_only_the_first_weight_of_a_leaf_counts_for_a_single_target():
    attributes = tree_attributes("target", lambda tree: [0, 0, 0], 4)
    nodes = [ml_node("TreeEnsembleRegressor", "x", "y", n_targets=1, **attributes)]
    check(ml_model(nodes, ROWS, "y"), *feeds())


@pytest.mark.parametrize(("trees", "targets"), [(1, 1), (16, 3), (13, 1), (900, 2)])
def test_sums_are_onnx_runtimes_to_the_bit_for_any_count_of_rows(trees, targets):
    model = ml_model([regressor("x", "y", trees, targets)], ROWS, "y")
    assert check(model, *feeds(1, 15, 16, 17, 300), tolerance=0).kinds == ["trees"]


def test_no_rows():
    model = ml_model([regressor("x", "y", 3, 2)], ROWS, "y")
    assert convert(model).run(*feeds(0))["y"].shape == (0, 2)


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_of_leaves_that_weigh_some_targets(function):
    attributes = tree_attributes("target", lambda _: {below(4), below(4)}, trees=3)
    attributes["aggregate_function"] = function
    nodes = [ml_node("TreeEnsembleRegressor", "x", "y", n_targets=5, **attributes)]
    check(ml_model(nodes, ROWS, "y"), *feeds())


def test_base_values_are_added_to_the_mean():
    ensemble = regressor("x", "y", 3, 2, aggregate_function="AVERAGE", base_values=[5.0, -3.0])
    check(ml_model([ensemble], ROWS, "y"), *feeds())


def test_results_are_written_into_a_concatenation():
    nodes = [
        regressor("x", "a", 3, 2),
        regressor("x", "b", 3, 3),
        node("Concat", "a b", "y", axis=1),
    ]
    assert check(ml_model(nodes, ROWS, "y"), *feeds()).kinds == ["trees", "trees"]


def test_float64_features_and_thresholds_are_not_rounded():
    attributes = tree_attributes("target", lambda _: [0], trees=9)
    thresholds = np.float64(attributes.pop("nodes_values"))
    thresholds[::2] = np.nextafter(thresholds[::2], 0.5)
    attributes["nodes_values_as_tensor"] = numpy_helper.from_array(thresholds)
    nodes = [ml_node("TreeEnsembleRegressor", "x", "y", n_targets=1, **attributes)]
    model = ml_model(nodes, {"x": (np.float64, ["n", FEATURES])}, "y")
    check(model, *feeds(1, 500, dtype=np.float64), tolerance=1e-7)


def test_features_may_be_strided_or_constant():
    nodes = [
        ml_node("ArrayFeatureExtractor", "x odd", "some"),
        regressor("some", "y", 5),
        regressor("fixed", "w", 5),
        regressor("x", "only_leaves", 2, depth=0),
    ]
    feed = {"x": np.hstack([features(20), features(20)])}
    check(ml_model(nodes, feed, "y w only_leaves", odd=[1, 3, 5, 7, 9], fixed=features(3)), feed)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_several_classes(transform):
    boosted = classifier(
        3, lambda tree: [tree % 3], post_transform=transform, base_values=[0.1] * 3
    )
    check(boosted, *feeds())
    # A class without a weight loses to those with negative ones.
    check(classifier(4, lambda _: [below(4)], trees=2, post_transform=transform), *feeds())


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize(("weighed", "bases"), [(0, []), (0, [0.1]), (0, [0.1, 0.2]), (1, [])])
def test_two_classes_with_one_score(weighed, bases, low, transform):
    attributes = {"post_transform": transform} | ({"base_values": bases} if bases else {})
    check(classifier(2, lambda _: [weighed], trees=1, low=low, **attributes), *feeds(40))


def test_of_two_classes_with_a_score_each_the_higher_wins():
    """ONNX Runtime answers 0 or 1 here, whatever the labels are."""
    outputs = convert(classifier(2, lambda _: [0, 1])).run(*feeds(40))
    assert outputs["y"].tolist() == np.take([3, 7], outputs["z"].argmax(1)).tolist()


def test_a_tie_goes_to_the_first_class():
    attributes = tree_attributes("class", lambda _: range(3), trees=1, depth=0)
    attributes |= {"class_weights": [0.25, 0.5, 0.5], "classlabels_int64s": [5, 6, 7]}
    model = ml_model([ml_node("TreeEnsembleClassifier", "x", "y z", **attributes)], ROWS, "y")
    assert convert(model).run(*feeds(2))["y"].tolist() == [6, 6]


def listed(dtype=np.float32, **changes):
    """Opset 5: two trees, which test sets and share a leaf."""
    sets = np.array([2, -1, 0, np.nan, 1, -2, np.nan], dtype)
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_featureids": [0, 1, 2, 3],
        "nodes_modes": numpy_helper.from_array(np.uint8([6, 1, 3, 6])),
        "nodes_splits": numpy_helper.from_array(np.array([0, 0.1, -1, 0], dtype)),
        "membership_values": numpy_helper.from_array(sets),
        "nodes_missing_value_tracks_true": [1, 0, 1, 0],
        "nodes_truenodeids": [1, 0, 3, 3],
        "nodes_trueleafs": [0, 1, 0, 1],
        "nodes_falsenodeids": [2, 1, 0, 4],
        "nodes_falseleafs": [1, 1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 1],
        "leaf_weights": numpy_helper.from_array(rand(5, dtype=dtype)),
    }
    nodes = [ml_node("TreeEnsemble", "x", "y", **attributes | changes)]
    return ml_model(nodes, {"x": (dtype, ["n", FEATURES])}, "y", version=5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", range(4))
def test_opset_5_with_sets(dtype, function):
    """The features are whole, since ONNX Runtime truncates one before it looks in a set."""
    x = np.trunc(features(300, dtype).clip(-9, 9))
    check(listed(dtype, aggregate_function=function), {"x": x}, tolerance=1e-6)


def test_a_number_near_a_member_is_not_in_the_set():
    converted = convert(listed())
    member, near, far = converted.run({"x": np.float32([[2] * 5, [2.5] * 5, [7] * 5])})["y"]
    assert member.tolist() != near.tolist() == far.tolist()


def test_opset_5_numbers_its_transforms_as_the_specification_does():
    """ONNX Runtime swaps these two."""
    feed, outputs = feeds(20)[0], []
    for transform in range(3):
        reseed()
        outputs.append(convert(listed(post_transform=transform)).run(feed)["y"])
    powers = np.exp(outputs[0])
    assert_close(outputs[1], powers / powers.sum(1, keepdims=True))
    assert_close(outputs[2], powers / (1 + powers))


def test_a_chain_of_tests_that_share_their_children_is_not_unfolded():
    """Both of its ways lead to the next, so as a tree it would have 2^20000 leaves."""
    count = 20_000
    following = [*range(1, count + 1), 0]
    attributes = tree_attributes("target", lambda _: [0], trees=1, depth=0) | {
        "nodes_treeids": [0] * (count + 1),
        "nodes_nodeids": range(count + 1),
        "nodes_featureids": [0] * (count + 1),
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"],
        "nodes_values": [1.0] * (count + 1),
        "nodes_truenodeids": following,
        "nodes_falsenodeids": following,
        "target_nodeids": [count],
        "target_weights": [2.5],
    }
    model = ml_model(
        [ml_node("TreeEnsembleRegressor", "x", "y", n_targets=1, **attributes)], ROWS, "y"
    )
    assert convert(model).run(*feeds(9))["y"].tolist() == [[2.5]] * 9


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"nodes_trueleafs": [0, 0, 0, 1]}, "cycle"),
        ({"nodes_truenodeids": [4, 0, 3, 3]}, "no node 4"),
        ({"nodes_falsenodeids": [5, 1, 0, 4]}, "no leaf 5"),
        ({"tree_roots": [-1]}, "no node -1"),
        ({"leaf_targetids": [0, 2, 0, 1, 1]}, "target 2"),
        ({"nodes_featureids": [0, -1, 2, 3]}, "feature -1"),
        ({"nodes_featureids": [0, 5, 2, 3]}, "6 features, but a row has 5"),
        ({"nodes_falseleafs": [1]}, "nodes_falseleafs has 1 entries"),
    ],
)
def test_a_broken_tree_is_refused(changes, says):
    assert says in refusal(listed(**changes))


def test_a_broken_tree_of_an_earlier_opset_is_refused():
    def with_first_child(child):
        ensemble = regressor("x", "y", 1, depth=1, nodes_truenodeids=[child, 0, 0])
        return ml_model([ensemble], ROWS, "y")

    assert "cycle" in refusal(with_first_child(0))
    assert "tree 0 has no node 9" in refusal(with_first_child(9))


def test_rows_that_turn_out_too_short_fail_the_run():
    converted = convert(ml_model([regressor("x", "y", 9)], {"x": ["n", "f"]}, "y"))
    with pytest.raises(NnplayError, match="5 features, but a row has 4"):
        converted.run({"x": rand(3, 4)})
