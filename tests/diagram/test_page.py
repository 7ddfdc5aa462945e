"""The page of `inspect --html`, as it behaves in Chromium."""

import itertools

import pytest
from browser import start_chromium
from drawn_models import (
    AWKWARD_NAMES,
    awkward_model,
    five_nodes,
    residual_tower,
    write_page,
    write_profile,
)
from selenium.webdriver import ActionChains, Keys

from harness import build, convert, node, save


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as browser:
        yield browser


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def names(self, selector):
        """Those of the boxes, from their tooltips."""
        return [tip.split("\n")[1] for tip in self.texts(f"{selector} > title")]

    def rectangles(self, selector):
        return self.each(selector, "e.getBoundingClientRect()")

    def click_box(self, view, name):
        self.all(f"{view} .box")[self.names(f"{view} .box").index(name)].click()

    def type(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def in_sight(self, view, selector):
        (pane,) = self.rectangles(f"{view} > svg")
        boxes = self.rectangles(f"{view} {selector}")
        return boxes and all(
            pane[low] <= box[low] and box[high] <= pane[high]
            for box in boxes
            for low, high in (("left", "right"), ("top", "bottom"))
        )


@pytest.fixture
def show(chromium, tmp_path):
    """Opens a model's page. No script may fail, and nothing may be fetched or blocked."""
    yield lambda model, *flags: Page(chromium, write_page(tmp_path, model, *flags))
    assert chromium.execute_script("return performance.getEntriesByType('resource')") == []
    assert chromium.get_log("browser") == []


def test_a_small_model_is_seen_whole(show):
    page = show(five_nodes())
    assert page.texts("#before .title") == [
        *("input", "Conv", "Relu", "GlobalAveragePool", "Flatten", "Gemm", "output")
    ]
    assert page.texts("#after .title")[1:-1] == convert(five_nodes()).kinds
    assert page.in_sight("#before", ".box") and page.in_sight("#after", ".box")
    assert page.all("#arena .buffer")


def test_selecting_ties_nodes_steps_and_buffers_together(show):
    page = show(five_nodes())
    page.click_box("#before", "activation")
    (step,) = page.names("#after .lit.box")
    page.click_box("#after", step)
    assert page.names("#before .lit.box") == ["stem", "activation"]
    assert page.all("#arena .buffer.lit")
    assert {"back end", "reads", "writes"} <= set(page.texts("#panel dt"))

    page.all("#arena .buffer")[-1].click()
    assert page.texts("#panel .heading")[0].startswith("buffer")
    assert "head" in page.names("#before .lit.box")
    page.type(Keys.ESCAPE)
    assert page.all(".box.lit, .selected") == []


def test_a_large_model_is_searched_and_walked(show):
    page = show(residual_tower(140))
    assert "nodes700" in page.texts("#figures span")
    page.type("/", "block139/down", Keys.ENTER)
    assert page.names("#before .selected") == ["block139/down"]
    assert page.in_sight("#before", ".selected") and page.in_sight("#after", ".box.lit")

    page.click_box("#before", "block139/down")
    page.type(Keys.UP, Keys.UP, Keys.UP)
    assert page.names("#before .selected") == ["block138/sum"]

    page.all("#before .minimap")[0].click()
    assert "block70/up" in page.names("#before .box")

    page.type("0")
    boxes = page.rectangles("#before .frame")
    assert len(boxes) == 702 and page.in_sight("#before", ".frame")
    for x, y in itertools.combinations(boxes, 2):
        apart = x["right"] <= y["left"] or y["right"] <= x["left"]
        assert apart or x["bottom"] <= y["top"] or y["bottom"] <= x["top"]


def test_dragging_pans_and_keys_zoom(show):
    page = show(five_nodes())
    (before, *_), (canvas,) = page.rectangles("#before .frame"), page.all("#before > svg")
    ActionChains(page.browser, duration=0).drag_and_drop_by_offset(canvas, 40, 30).perform()
    moved = page.rectangles("#before .frame")[0]
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((40, 30), abs=0.1)
    assert page.all(".selected") == []
    page.type("+")
    assert page.rectangles("#before .frame")[0]["width"] > 1.2 * before["width"]


def test_a_profile_leads_to_the_slowest_step(show, tmp_path):
    converted = convert(five_nodes((1, 3, 128, 128)))
    page = show(converted.path, "--profile", write_profile(tmp_path, converted.path))
    assert not page.all("#before")[0].is_displayed()
    heights = [bar["height"] for bar in page.rectangles("#arena .bar")]
    assert len(heights) == len(converted.kinds)
    page.all("#panel .link")[0].click()
    assert page.rectangles("#arena .bar.selected")[0]["height"] == max(heights)


def test_names_and_metadata_stay_text(show, tmp_path):
    path = tmp_path / "<b>größe & 'co'.onnx"
    path.write_bytes(save(awkward_model()).read_bytes())
    page = show(path)
    assert page.browser.title == path.name
    assert page.names("#before .box")[:-1] == AWKWARD_NAMES
    assert set(AWKWARD_NAMES) <= set(page.texts("#panel dt")) & set(page.texts("#panel dd"))
    for name in AWKWARD_NAMES:
        page.type(Keys.RIGHT)
        assert name in page.texts("#panel dd")
        assert len(page.all("script, img")) == 2
    page.type("/", "</script>")
    assert AWKWARD_NAMES[1] in page.names("#before .match")
    assert page.browser.execute_script("return window.ran") is None


def test_bytes_that_are_no_text_are_spelt_out(show, tmp_path):
    (tmp_path / "blob").write_bytes(b"a\xff\x00b")
    page = show(five_nodes(), "--meta", f"blob=@{tmp_path / 'blob'}")
    assert r"a\xff\x00b" in page.texts("#panel dd")


def test_a_model_without_nodes_is_drawn(show):
    assert show(build([], {"x": [2]}, {"x": [2]})).names("#before .box") == ["x", "x"]
    assert show(build([node("Relu", "x", "y")], {"x": [0]}, "y")).names("#after .box")[-1] == "y"
