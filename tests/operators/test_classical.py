"""The operators of ai.onnx.ml that are written in primitives."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from forests import ml_model, ml_node
from harness import NnplayError, check, convert, node, rand, refusal

F32, NAN = np.float32, float("nan")
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def alone(op, x, outputs="y", version=3, **attributes):
    """A model of one node, whose first axis is dynamic."""
    inputs = {"x": (x.dtype, ["n", *x.shape[1:]])}
    return ml_model([ml_node(op, "x", outputs, **attributes)], inputs, outputs, version)


def check_alone(op, x, *arguments, **attributes):
    return check(alone(op, x, *arguments, **attributes), {"x": x})


def numbers(count, **bounds):
    return rand(count, **bounds).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(("shape", "count"), [((4, 3), 3), ((4, 3), 1), ((2, 3, 2), 3)])
def test_scaler(dtype, shape, count):
    check_alone("Scaler", rand(*shape, dtype=dtype), offset=numbers(count), scale=numbers(count))


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    x = F32([[-3, 1, 2], [0, 0, 0], [-1, -2, -4], [NAN, 1, 2], [0, -1, 0]])
    check_alone("Normalizer", x, norm=norm)
    check_alone("Normalizer", np.int64([3, -4]), norm=norm)


@pytest.mark.parametrize("imputed", [[5.0], [5.0, 6.0], [5.0, 6.0, 7.0]])
def test_imputer(imputed):
    x = F32([[NAN, 1, NAN], [1, NAN, 0]])
    for replaced in (NAN, 1.0):
        check_alone("Imputer", x, imputed_value_floats=imputed, replaced_value_float=replaced)
    check_alone("Imputer", np.int64([[0, 1, 0]]), imputed_value_int64s=list(map(int, imputed)))


def test_binarizer():
    check_alone("Binarizer", F32([[0.5, 0.6, -np.inf]]), threshold=0.5)


@pytest.mark.parametrize("x", [F32([[1.7, NAN], [-0.5, 900]]), np.int64([-4, 900, 2, 1])])
@pytest.mark.parametrize("categories", [[1, 0, 1, 2], [900, -4, 0]])
def test_one_hot_encoder(x, categories):
    check_alone("OneHotEncoder", x, cats_int64s=categories)


@pytest.mark.parametrize("between", ["Identity", "Transpose", "Flatten"])
def test_a_nan_that_is_cast_for_an_encoder_is_no_category(between):
    nodes = [
        node("Cast", "x", "cast", to=7),
        node(between, "cast", "whole"),
        ml_node("OneHotEncoder", "whole", "y", cats_int64s=[0, 1]),
        ml_node("LabelEncoder", "whole", "z", keys_int64s=[0, 1], values_int64s=[5, 6]),
    ]
    feed = {"x": F32([[[NAN, 0, 1.5]]])}
    outputs = convert(ml_model(nodes, feed, "y z")).run(feed)
    assert outputs["y"].reshape(3, 2).tolist() == [[0, 0], [1, 0], [0, 1]]
    assert outputs["z"].ravel().tolist() == [-1, 5, 6]


def test_a_nan_is_no_category_in_a_function_either():
    feed = {"x": F32([NAN, 0, 1.5])}
    model = ml_model([node("Encode", "x", "y", domain="own")], feed, "y")
    body = [
        node("Cast", "x", "whole", to=7),
        ml_node("LabelEncoder", "whole", "y", keys_int64s=[0, 1], values_int64s=[5, 6]),
    ]
    function = helper.make_function("own", "Encode", ["x"], ["y"], body, model.opset_import)
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("own", 1))
    assert convert(model).run(feed)["y"].tolist() == [-1, 5, 6]


def test_without_an_encoder_a_nan_is_cast_to_zero():
    feed = {"x": F32([NAN, 1.5])}
    nodes = [node("Cast", "x", "y", to=7), ml_node("Binarizer", "x", "z")]
    assert convert(ml_model(nodes, feed, "y z")).run(feed)["y"].tolist() == [0, 1]


def test_an_unknown_category_can_fail_the_run():
    converted = check_alone("OneHotEncoder", np.int64([[2], [5]]), cats_int64s=[5, 2], zeros=0)
    with pytest.raises(NnplayError, match="none of its categories"):
        converted.run({"x": np.int64([[2], [3]])})


@pytest.mark.parametrize("version", [2, 4])
def test_label_encoder(version):
    x, keys = F32([[NAN, -0.0, 1.5], [np.inf, 7, -9]]), [1.5, NAN, 0.0, np.inf]
    check_alone("LabelEncoder", x, "y", version, keys_floats=keys, values_int64s=[4, 3, 2, 2**60])
    x, keys = np.int64([2**60, 2**60 + 1, -3]), [-3, 2**60 + 1]
    attributes = {"keys_int64s": keys, "values_floats": [0.5, 2.0], "default_float": NAN}
    check_alone("LabelEncoder", x, "y", version, **attributes)


def test_label_encoder_with_tensors():
    tensors = {"keys": [0.1, 0.2], "values": [1e-300, 3.0], "default": [-1.0]}
    attributes = {f"{k}_tensor": numpy_helper.from_array(np.float64(v)) for k, v in tensors.items()}
    check_alone("LabelEncoder", np.float64([0.2, 0.1, F32(0.1)]), "y", 4, **attributes)


def test_features_are_extracted_and_joined():
    nodes = [
        ml_node("ArrayFeatureExtractor", "x at", "a"),
        ml_node("ArrayFeatureExtractor", "row at", "b"),
        ml_node("FeatureVectorizer", "a x", "y", inputdimensions=[2, 6]),
    ]
    feed = {"x": rand(2, 4), "row": rand(5), "at": np.int64([[3], [0], [3]])}
    check(ml_model(nodes, feed, "y b"), feed)


@pytest.mark.parametrize("transform", [*TRANSFORMS, "PROBIT"])
@pytest.mark.parametrize("targets", [1, 3])
def test_linear_regressor(targets, transform):
    x = np.vstack([rand(6, 4, low=0.1, high=0.25), np.zeros((int(transform != "PROBIT"), 4), F32)])
    attributes = {"coefficients": numbers(4 * targets, low=0), "post_transform": transform}
    attributes["intercepts"] = [0.0, 0.01, 0.02][:targets]
    check_alone("LinearRegressor", x, targets=targets, **attributes)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("classes", "scores"), [(2, 1), (2, 2), (3, 3)])
def test_linear_classifier(classes, scores, transform):
    attributes = {"coefficients": numbers(4 * scores), "intercepts": numbers(scores)}
    attributes |= {"classlabels_ints": [7, 3, 9][:classes], "post_transform": transform}
    check_alone("LinearClassifier", rand(20, 4, dtype=np.float64), "y z", **attributes)


def test_ties_and_nans_among_scores():
    attributes = {"coefficients": [1.0, 0, 2, 2], "intercepts": [0.0] * 4}
    x = F32([[1], [0], [NAN], [np.inf], [-np.inf]])
    check_alone("LinearClassifier", x, "y z", classlabels_ints=[4, 5, 6, 7], **attributes)


def machine(classes, kernel="RBF", centre=0, **attributes):
    counts, pairs = [3, 2, 4, 1, 2][:classes], classes * (classes - 1) // 2
    return attributes | {
        "classlabels_ints": [7, 3, 9, 1, 0][:classes],
        "vectors_per_class": counts,
        "support_vectors": (centre + rand(sum(counts) * 4)).tolist(),
        "coefficients": numbers(sum(counts) * (classes - 1)),
        "rho": numbers(pairs, low=-0.2, high=0.2),
        "kernel_type": kernel,
        "kernel_params": [0.7, 0.3, 3.0],
    }


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_svm_kernels(kernel):
    check_alone("SVMClassifier", rand(40, 4), "y z", **machine(4, kernel))
    attributes = {"support_vectors": numbers(20), "coefficients": numbers(5), "rho": [0.1]}
    attributes |= {"n_supports": 5, "kernel_type": kernel, "kernel_params": [0.7, 0.3, 2.0]}
    check_alone("SVMRegressor", rand(9, 4), one_class=int(kernel == "RBF"), **attributes)


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
def test_svm_of_two_classes(transform):
    check_alone("SVMClassifier", rand(30, 4), "y z", **machine(2, post_transform=transform))


def test_radial_kernels_far_from_the_origin():
    x = 1000 + rand(9, 4)
    x[0, 1] = np.inf
    check_alone("SVMClassifier", x, "y z", **machine(3, centre=1000))


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_svm_probabilities(classes):
    pairs = classes * (classes - 1) // 2
    attributes = machine(classes, prob_a=numbers(pairs, low=-9, high=-1), prob_b=numbers(pairs))
    x = rand(40, 4)
    x[3, 0] = NAN
    check(alone("SVMClassifier", x, "y z", **attributes), {"x": x}, {"x": x[:1]})


@pytest.mark.parametrize("classes", [2, 3])
def test_svms_without_vectors(classes):
    attributes = {"rho": [0.1], "kernel_params": [0.0] * 3}
    check_alone("SVMRegressor", rand(5, 4), n_supports=0, coefficients=numbers(4), **attributes)
    attributes |= {"coefficients": numbers(4 * classes), "classlabels_ints": [7, 3, 9][:classes]}
    check_alone("SVMClassifier", rand(30, 4), "y z", **attributes)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"rho": [0.0]}, "rho or coefficients"),
        ({"vectors_per_class": [3, -2, 8]}, "cannot be -2"),
        ({"vectors_per_class": [9]}, "vectors_per_class for each"),
        ({"support_vectors": [1.0] * 10}, "do not make 9 rows"),
        ({"prob_a": [1.0], "prob_b": [1.0]}, "each pair"),
    ],
)
def test_a_machine_whose_lists_disagree_is_refused(changes, says):
    assert says in refusal(alone("SVMClassifier", rand(2, 4), "y z", **machine(3) | changes))


def test_looking_up_strings_is_refused_by_name():
    model = alone("OneHotEncoder", np.int64([1]), cats_strings=["a"])
    assert "looks up strings (cats_strings)" in refusal(model)


def test_without_its_probabilities_a_machine_needs_no_loop():
    model = alone("SVMClassifier", rand(2, 4), "y z", **machine(2, prob_a=[-1.0], prob_b=[0.0]))
    assert "load_registers" not in convert(model, "--outputs", "y").kinds
