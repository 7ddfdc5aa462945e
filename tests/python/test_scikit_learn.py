"""Trained estimators, as their exporters write them by default, against ONNX Runtime."""

import functools

import numpy as np
import pytest

import nnplay
from accuracy import Reference
from harness import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

FEATURES = 8
CATEGORIES = [6, 7]  # the columns that hold small whole numbers


def needed(package):
    return pytest.importorskip(package, reason="scripts/venv --full installs it")


@functools.cache
def scikit_learn():
    """The estimators' classes by name."""
    needed("skl2onnx")
    return dict(needed("sklearn.utils").all_estimators())


def make(name, *arguments, **options):
    estimator = scikit_learn()[name](*arguments, **options)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator


def pipeline(*steps):
    return make(
        "Pipeline", [(f"s{i}", make(s) if isinstance(s, str) else s) for i, s in enumerate(steps)]
    )


def data(task, missing=False):
    """Rows to train on, their targets, and rows to test on."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, FEATURES)).astype(np.float32)
    x[:, CATEGORIES] = rng.integers(0, 4, (300, 2))
    y = x[:, 0] + x[:, 1] * x[:, 2] + (x[:, 6] % 2) + 0.3 * rng.normal(size=300)
    if missing:
        x[rng.random(x.shape) < 0.1] = np.nan
    if task == "two":
        y = (y > 0.5).astype(np.int64)
    elif task != "real":
        y = np.take(
            ["low", "mid", "high"] if task == "strings" else [5, 2, 9], np.digitize(y, [0, 1])
        )
    return x[:200], y[:200], x[200:]


def assert_like_onnx_runtime(model, x):
    # On one thread, ONNX Runtime adds a forest's votes in our order, and so breaks ties alike.
    theirs = Reference(model.SerializeToString()).session
    ours = nnplay.InferenceSession(model.SerializeToString())
    assert [p.type for p in ours.get_outputs()] == [p.type for p in theirs.get_outputs()]
    for rows in (x, x[:1]):
        feed = {theirs.get_inputs()[0].name: rows}
        for actual, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            if isinstance(expected, list):
                assert actual == [pytest.approx(row, rel=1e-4, abs=1e-4) for row in expected]
            elif expected.dtype == object:
                assert actual.tolist() == expected.tolist()
            else:
                assert_close(actual, expected)


def check_estimator(estimator, task, missing=False, dtype=np.float32):
    x, y, unseen = data(task, missing)
    estimator.fit(x.astype(dtype), y)
    model = needed("skl2onnx").to_onnx(
        estimator, x[:1].astype(dtype), target_opset={"": 21, "ai.onnx.ml": 3}
    )
    assert_like_onnx_runtime(model, unseen.astype(dtype))


CLASSIFIERS = """AdaBoostClassifier BaggingClassifier BernoulliNB CalibratedClassifierCV
    DecisionTreeClassifier ExtraTreesClassifier GaussianNB GradientBoostingClassifier
    HistGradientBoostingClassifier KNeighborsClassifier LinearDiscriminantAnalysis LinearSVC
    LogisticRegression MLPClassifier NuSVC QuadraticDiscriminantAnalysis RandomForestClassifier
    RidgeClassifier SGDClassifier SVC"""
OTHERS = """AdaBoostRegressor BayesianRidge Binarizer DecisionTreeRegressor ElasticNet
    GaussianMixture GaussianProcessRegressor GradientBoostingRegressor HistGradientBoostingRegressor
    IsolationForest KMeans KNeighborsRegressor LinearRegression LinearSVR
    MLPRegressor MaxAbsScaler MinMaxScaler Normalizer OneClassSVM PCA PLSRegression
    PolynomialFeatures PowerTransformer RandomForestRegressor RobustScaler SVR StandardScaler
    TruncatedSVD"""


@pytest.mark.parametrize("task", ["two", "three", "strings"])
@pytest.mark.parametrize("name", CLASSIFIERS.split())
def test_classifier(name, task):
    check_estimator(make(name), task)


@pytest.mark.parametrize("name", OTHERS.split())
def test_regressor_or_transformer(name):
    check_estimator(make(name), "real")


def by_columns(encoder):
    parts = [("numbers", make("StandardScaler"), [0, 1, 2, 4]), ("kinds", encoder, CATEGORIES)]
    return make("ColumnTransformer", parts)


def members():
    return [("linear", make("LogisticRegression")), ("tree", make("DecisionTreeClassifier"))]


COMPOSITES = {
    "svc": lambda: pipeline("StandardScaler", "PCA", make("SVC", probability=True)),
    "one_hot": lambda: pipeline(by_columns(make("OneHotEncoder")), "LogisticRegression"),
    "ordinal": lambda: pipeline(by_columns(make("OrdinalEncoder")), "RandomForestClassifier"),
    "selected": lambda: pipeline(make("SelectKBest", k=4), "MinMaxScaler", "GaussianNB"),
    "isotonic": lambda: make("CalibratedClassifierCV", make("GaussianNB"), method="isotonic"),
    "voting": lambda: make("VotingClassifier", members(), voting="soft", flatten_transform=False),
    "stacking": lambda: make("StackingClassifier", members()),
    "one_vs_rest": lambda: make("OneVsRestClassifier", make("LogisticRegression")),
}


@pytest.mark.parametrize("task", ["two", "strings"])
@pytest.mark.parametrize("name", COMPOSITES)
def test_composite(name, task):
    check_estimator(COMPOSITES[name](), task)


def test_missing_values():
    check_estimator(pipeline("SimpleImputer", "Ridge"), "real", missing=True)
    check_estimator(make("HistGradientBoostingClassifier"), "three", missing=True)


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "Ridge"])
def test_float64(name):
    check_estimator(pipeline("StandardScaler", name), "real", dtype=np.float64)


def row_type():
    return [
        ("x", needed("onnxmltools.convert.common.data_types").FloatTensorType([None, FEATURES]))
    ]


@pytest.mark.parametrize("task", ["two", "three", "strings", "real"])
def test_lightgbm_with_missing_values_and_categories(task):
    lightgbm = needed("lightgbm")
    kind = lightgbm.LGBMRegressor if task == "real" else lightgbm.LGBMClassifier
    x, y, unseen = data(task, missing=True)
    estimator = kind(n_jobs=1, verbose=-1, min_data_per_group=5, cat_smooth=1, max_cat_to_onehot=2)
    estimator.fit(x, y, categorical_feature=CATEGORIES)
    model = needed("onnxmltools").convert_lightgbm(estimator, initial_types=row_type())
    assert_like_onnx_runtime(model, unseen)


@pytest.mark.parametrize("task", ["two", "three", "real"])
def test_xgboost_with_missing_values(task):
    xgboost = needed("xgboost")
    x, y, unseen = data(task, missing=True)
    if task == "real":
        estimator = xgboost.XGBRegressor(n_jobs=1).fit(x, y)
    else:
        estimator = xgboost.XGBClassifier(n_jobs=1).fit(x, np.unique(y, return_inverse=True)[1])
    model = needed("onnxmltools").convert_xgboost(estimator, initial_types=row_type())
    assert_like_onnx_runtime(model, unseen)
