"""examples/web/faces.html in Chromium. It leaves build-wasm/faces.png, to be looked at."""

import base64
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait
from web_build import BUILD, needs_build, serving

from diagram.browser import start_chromium
from harness import shared_data
from models.test_detector_example import EXAMPLE, LIME, network

pytestmark = [needs_build, pytest.mark.slow]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its URL, and the box that the native player finds."""
    folder = tmp_path_factory.mktemp("site")
    for name in ("nnplay.mjs", "nnplay.wasm", "faces.html"):
        shutil.copy(BUILD / name, folder)
    command = [sys.executable, EXAMPLE, network(), shared_data("images", "astronaut.png")]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    with serving(folder) as url:
        yield url, [int(word) for word in printed.split()[2::2]]


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def page(site, chromium):
    chromium.get(f"{site[0]}/faces.html")
    assert status_after(chromium, "Loading the model…") == "Ready."
    yield chromium
    assert chromium.get_log("browser") == []


def status_after(page, before):
    status = page.find_element("css selector", "[role=status]")
    WebDriverWait(page, 60, 0.05).until(lambda _: status.text != before)
    return status.text


def pick(page, path):
    page.find_element("css selector", "input").send_keys(str(path))
    return status_after(page, "Ready.")


def test_it_finds_the_astronauts_face_where_the_native_player_does(page, site):
    assert re.fullmatch(r"1 face in \d+\.\d ms", pick(page, shared_data("images", "astronaut.png")))
    page.save_screenshot(BUILD / "faces.png")
    drawn = page.execute_script("return document.querySelector('canvas').toDataURL()")
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn.partition(",")[2]))))
    rows, columns = (pixels[..., :3] == LIME).all(axis=2).nonzero()
    box = columns.min(), rows.min(), columns.max(), rows.max()
    assert np.abs(np.subtract(box, site[1])).max() <= 2


def test_it_finds_none_in_a_page_of_text(page):
    assert pick(page, shared_data("images", "text.png")).startswith("0 faces in ")


def test_it_says_so_if_the_file_is_no_picture(page):
    assert pick(page, network()).startswith("Error: ")


def test_the_module_plays_in_a_worker_too(page, site):
    worker = f"""import {{ Model, Player }} from "{site[0]}/nnplay.mjs";
        const player = new Player(await Model.load("{site[0]}/faces.nnp"));
        const input = {{ data: new Uint8Array(48), shape: [1, 4, 4, 3] }};
        postMessage(player.run({{ input }}));"""
    start = """const [source, done] = arguments;
        const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
        new Worker(url, { type: "module" }).onmessage = ({ data }) => done(data.boxes.shape);"""
    assert page.execute_async_script(start, worker) == [0, 4]
