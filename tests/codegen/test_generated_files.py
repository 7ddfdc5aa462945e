"""What the command promises of its files: strict, self-contained, exact, and safe with any name."""

import re

import numpy as np
import pytest
from generated import STRICT, build, check, deepest_stack, execute, generate, self_test

import harness
from harness import node, parse, rand, run_tool
from nnplay_ctypes import Refused


def small_network():
    return parse(
        """g (float[1,2,8,8] x) => (float[1,3] y, int64[1,2] best) {
        c = Conv(x, w)  r = Gelu(c)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        f = Flatten(p)  d = MatMul(f, v)  y = Softmax(d)  top, best = TopK(y, k) }""",
        w=rand(4, 2, 3, 3), v=rand(36, 3), k=[2],
    )  # fmt: skip


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_it_compiles_as_cpp(tmp_path, compiler):
    generate(small_network(), tmp_path, "--main")
    execute(compiler, "-std=c++11", *STRICT[1:], "-x", "c++", "net.c", "net_main.c", cwd=tmp_path)
    assert "passed" in execute(tmp_path / "a.out")


def test_it_has_no_writable_data_and_needs_only_maths_and_memory_functions(tmp_path):
    report = generate(small_network(), tmp_path)
    text = (tmp_path / "net.c").read_text() + (tmp_path / "net.h").read_text()
    assert set(re.findall(r"#include <(\w+)\.h>", text)) == {"math", "stddef", "stdint", "string"}
    attribute = '-DNET_WEIGHTS_ATTR=__attribute__((section(".flash")))'
    execute("gcc", *STRICT, "-fno-stack-protector", attribute, "-c", "net.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in execute("nm", tmp_path / "net.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert sorted(name for kind, name in symbols if kind == "T") == ["net_init", "net_run"]
    assert all(name.startswith("net_") for kind, name in symbols if kind != "U")
    assert all(re.fullmatch(r"mem\w+|\w+f", name) for kind, name in symbols if kind == "U")
    flash = int(re.search(r"\.flash +(\d+)", execute("size", "-A", tmp_path / "net.o"))[1])
    assert report["weight_bytes"] <= flash < report["weight_bytes"] + 128


@pytest.mark.parametrize("ending", ["h", "c"])
def test_two_networks_link_together_and_share_a_unit(tmp_path, ending):
    model, x = small_network(), np.zeros((1, 2, 8, 8), np.float32)
    reports = [generate(model, tmp_path, name=name) for name in ("one", "two")]
    (tmp_path / "both.c").write_text(f"""#include "one.{ending}"
        #include "two.{ending}"
        #include <stdio.h>
        static one_context a; static two_context b; static float x[ONE_IN_X_SIZE];
        int main(void) {{
          float y[ONE_OUT_Y_SIZE], z[TWO_OUT_Y_SIZE]; int64_t best[TWO_OUT_BEST_DIM1];
          one_init(&a); two_init(&b);
          if (one_run(&a, x, y, best) != ONE_OK || two_run(&b, x, z, best) != TWO_OK) return 1;
          printf("%f %f %d", y[0], z[0], (int)sizeof a);
          return 0;
        }}\n""")
    others = ["one.c", "two.c"] if ending == "h" else []
    execute("gcc", *STRICT, "both.c", *others, "-lm", cwd=tmp_path)
    y, z, size = map(float, execute(tmp_path / "a.out").split())
    assert y == z == pytest.approx(harness.reference(model, {"x": x})["y"][0, 0], abs=1e-5)
    assert size == reports[0]["ram_bytes"]


@pytest.mark.parametrize(
    "compiler, level", [("gcc", "-O0"), ("gcc", "-O3"), ("clang-19", "-O0"), ("clang-19", "-O2")]
)
def test_the_stack_estimate_covers_what_compilers_use(tmp_path, compiler, level):
    report = generate(small_network(), tmp_path)
    execute(compiler, "-std=c99", level, "-fstack-usage", "-c", "net.c", cwd=tmp_path)
    assert deepest_stack(tmp_path / "net.o") <= report["stack_bytes"] < 8192


def test_any_names_give_distinct_identifiers_and_harmless_comments(tmp_path):
    names = ["a/b.0", "a.b/0", "A_B_0", "int", "*/", "/*", "??/", "end\\", "two\nlines", "größe",
             "入力", "出力", "context", "nnp_exp", "NAN", "0", "x" * 5000, "x" * 5001,
             "%s{}"]  # fmt: skip
    nodes = [node("Sin", [name], [name + "'"], name=name) for name in names]
    model = harness.build(nodes, {name: [2] for name in names}, [name + "'" for name in names])
    feeds = {name: rand(2) for name in names}
    network = build(model, tmp_path, "--main")
    harness.assert_close(network.run(feeds), {name + "'": np.sin(x) for name, x in feeds.items()})
    assert "passed" in self_test(tmp_path, compiler="clang-19")
    assert network.source.isascii() and network.header.isascii()
    assert "Map: a/b.0 */" in network.source


@pytest.mark.parametrize("name", ["", "2net", "a-b", "../up", "_net", "a__b", "nnp", "math", "né"])
def test_a_bad_name_is_wrong_usage(tmp_path, name):
    done = run_tool("nnplay", "codegen", "model.onnx", "-o", tmp_path, "--name", name)
    assert done.returncode == 2 and "--name" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("dtype, bits", [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_weights_are_exact_to_the_bit(tmp_path, dtype, bits):
    anything = np.random.default_rng(0).integers(0, np.iinfo(bits).max, 2000, bits).view(dtype)
    limits = np.finfo(dtype)
    edges = np.array([-0.0, 1, limits.smallest_subnormal, limits.max, limits.tiny], dtype)
    finite = np.concatenate([edges, anything[np.isfinite(anything)]])
    special = np.array([np.inf, -np.inf, np.nan, np.nan, np.inf, -0.0], dtype)
    special.view(bits)[3:5] += bits(0x1234)
    integers = np.array([-(2**63), 2**63 - 1, -1])
    constants = {"finite": finite, "special": special, "integers": integers}
    nodes = [node("Identity", name, f"{name}_out") for name in constants]
    model = harness.build(nodes, {}, [f"{name}_out" for name in constants], **constants)
    outputs = build(model, tmp_path).run({})
    assert [y.tobytes() for y in outputs.values()] == [x.tobytes() for x in constants.values()]


def test_a_dynamic_input_is_refused_with_the_flags_that_fix_it(tmp_path):
    model = parse("g (float[batch,3] x) => (float[batch,3] y) { y = Relu(x) }")
    with pytest.raises(Refused, match=r'input "x".*--shape x=1x3 or --dim batch=1'):
        generate(model, tmp_path)
    assert list(tmp_path.iterdir()) == []
    check(model, tmp_path, {"x": rand(4, 3)})


def test_a_failure_leaves_the_old_files(tmp_path):
    generate(parse("g (float[3] x) => (float[3] y) { y = Relu(x) }"), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    # No index that the self-test makes up will do.
    text = "g (float[1] x, int64[1] i) => (float[1] y) { j = Add(i, far)  y = Gather(x, j) }"
    model = parse(text, far=[77])
    with pytest.raises(Refused, match="--samples"):
        generate(model, tmp_path, "--main")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    sample = tmp_path / "samples" / "0"
    sample.mkdir(parents=True)
    np.save(sample / "x.npy", rand(1))
    np.save(sample / "i.npy", np.array([-77]))
    generate(model, tmp_path, "--main", "--samples", sample.parent)
    assert "passed" in self_test(tmp_path)


def test_the_self_test_finds_an_integer_that_the_model_takes(tmp_path):
    model = parse(
        """g (float[1] x, int64[1] rate) => (float[1] y) {
        known = Equal(rate, wanted)  no = Not(known)  i = Cast<to=7>(no)  y = Gather(x, i) }""",
        wanted=[16000],
    )
    generate(model, tmp_path, "--main")
    assert "16000" in (tmp_path / "net_main.c").read_text() and "passed" in self_test(tmp_path)


def test_a_self_test_needs_an_output_that_is_no_state(tmp_path):
    model = parse("g (float[4] x, float[4] sum) => (float[4] next) { next = Add(sum, x) }")
    with pytest.raises(Refused, match="--outputs"):
        generate(model, tmp_path, "--state", "sum=next", "--main")
    generate(model, tmp_path, "--state", "sum=next", "--main", "--outputs", "next")
    assert "passed" in self_test(tmp_path)


def test_the_self_test_notices_a_wrong_answer(tmp_path):
    generate(parse("g (float[9] x) => (float[9] y) { y = Sin(x) }"), tmp_path, "--main")
    source = tmp_path / "net.c"
    source.write_text(source.read_text().replace("sinf(", "cosf("))
    with pytest.raises(AssertionError, match="self-test FAILED"):
        self_test(tmp_path)


def test_the_report_gives_flash_ram_and_stack(tmp_path):
    done = run_tool("nnplay", "codegen", harness.save(small_network()), "-o", tmp_path / "a" / "b")
    assert re.search(r"int net_run\(.*flash .*RAM .*stack ", done.stdout, re.S), done.stderr
