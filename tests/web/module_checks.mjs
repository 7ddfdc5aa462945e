// Runs one check, among the files of test_module.py: node module_checks.mjs NAME URL_OF_THE_FOLDER
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Worker } from "node:worker_threads";

import { Model, NnplayError, Player } from "./nnplay.mjs";

const [name, server] = process.argv.slice(2);
const floats = (...values) => Float32Array.from(values);
const playerOf = async (file, options) => new Player(await Model.load(`${file}.nnp`), options);
const failure = (code, message) => ({ name: "NnplayError", code, message });

function assertDoubles(player) {
  const expected = { type: "float32", shape: [2, 2], data: floats(2, 4, 6, 8) };
  assert.deepEqual(player.run({ x: floats(1, 2, 3, 4) }), { y: expected });
}

const checks = {
  async "it loads from a path, a URL, a response, a blob and bytes"() {
    const bytes = new Uint8Array(readFileSync("scale.nnp"));
    const url = `${server}/scale.nnp`;
    const unaligned = Uint8Array.of(0, ...bytes).subarray(1);
    const sources = ["scale.nnp", new URL("scale.nnp", import.meta.url), url, await fetch(url)];
    for (const source of [...sources, new Blob([bytes]), bytes.buffer, unaligned]) {
      assertDoubles(new Player(await Model.load(source)));
    }
  },

  async "the wasm file may be elsewhere, or compiled already"() {
    const compiled = new WebAssembly.Module(readFileSync("nnplay.wasm"));
    for (const wasm of [`${server}/nnplay.wasm`, compiled]) {
      assertDoubles(new Player(await Model.load("scale.nnp", { wasm })));
    }
    const wrong = Model.load("scale.nnp", { wasm: "scale.nnp" });
    await assert.rejects(wrong, failure("UNSUPPORTED", /cannot compile/));
    const empty = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0);
    await assert.rejects(Model.load("scale.nnp", { wasm: empty }), failure("INVALID_ARGUMENT", /not nnplay.wasm/));
  },

  async "a model describes itself"() {
    const model = await Model.load("scale.nnp");
    const x = { name: "x", type: "float32", shape: [-1, 2], axisNames: ["n", ""], pixels: null };
    assert.deepEqual([model.inputs, model.outputs, model.states], [[x], [{ ...x, name: "y" }], []]);
    assert.equal(model.metadata.get("größe"), "zwölf");
    assert.equal(new Player(model).isa, "simd128");
  },

  async "what cannot be loaded is an error with its cause"() {
    const damaged = readFileSync("scale.nnp");
    damaged[200] ^= 1;
    for (const [source, code, message] of [
      ["absent.nnp", "IO_ERROR", /absent.nnp/],
      [`${server}/absent.nnp`, "IO_ERROR", /404/],
      ["scale.onnx", "INVALID_MODEL", /ONNX/],
      [damaged, "INVALID_MODEL", /damaged/],
      [new Uint8Array(), "INVALID_MODEL", /./],
      ["users_layers.nnp", "MISSING_LAYER", /trial/],
      [7, "INVALID_ARGUMENT", /URL or bytes/],
    ]) {
      await assert.rejects(Model.load(source), failure(code, message));
    }
    await assert.rejects(Model.load("loop.nnp", { maxSteps: 1 }), failure("LIMIT_EXCEEDED", /steps/));
    assert.throws(() => new Player(Model.load("scale.nnp")), failure("INVALID_ARGUMENT", /await/));
  },

  async "a wrong input is an error, and the player goes on"() {
    const player = await playerOf("scale");
    for (const [inputs, code, message] of [
      [{}, "INVALID_INPUT", /"x": it is missing/],
      [{ z: floats(1, 2) }, "INVALID_ARGUMENT", /no input "z"; it has "x"/],
      [{ x: Float64Array.of(1, 2) }, "INVALID_INPUT", /Float32Array, got Float64Array/],
      [{ x: floats(1, 2, 3) }, "INVALID_INPUT", /expected 4 elements/],
      [{ x: { data: floats(1, 2, 3), shape: [1, 3] } }, "INVALID_INPUT", /"x"/],
      [{ x: { data: floats(1, 2), shape: [-1, -2] } }, "INVALID_INPUT", /array of sizes/],
    ]) {
      assert.throws(() => player.run(inputs), failure(code, message));
      assert.throws(() => player.run(inputs), NnplayError);
      assertDoubles(player);
    }
    player.free();
    assert.throws(() => assertDoubles(player), failure("INVALID_ARGUMENT", /freed/));
  },

  async "outputs outlive later runs and the memory's growth"() {
    const player = await playerOf("scale");
    const { y } = player.run({ x: floats(1, 2) });
    const large = player.run({ x: new Float32Array(2 ** 24).fill(3) }).y;
    assert.deepEqual([y.data, large.shape, large.data.at(-1)], [floats(2, 4), [2 ** 23, 2], 6]);
    assert.deepEqual(player.run({ x: y }).y.data, floats(4, 8));
    assert.deepEqual(player.run({ x: floats() }).y.shape, [0, 2]);
  },

  async "sizes past 32 bits do not wrap"() {
    const player = await playerOf("outer");
    const run = (n, m) =>
      player.run({ a: new Float32Array(n).fill(2), b: { data: new Float32Array(m).fill(3), shape: [1, m] } });
    // Just under 2 GiB, then 2, 4 and 16 GiB, the last with 2 ** 32 elements.
    for (const n of [2 ** 13 - 1, 2 ** 13, 2 ** 14, 2 ** 16]) {
      assert.throws(() => run(n, 2 ** 16), failure("OUT_OF_MEMORY", /./));
    }
    assert.deepEqual(run(1, 2).y.data, floats(6, 6));
    const unshaped = { a: floats(1), b: floats(1) };
    assert.throws(() => player.run(unshaped), failure("INVALID_INPUT", /give { data, shape }/));
  },

  async "int64 keeps all its bits"() {
    const { y } = (await playerOf("longs")).run({ x: BigInt64Array.of(2n ** 62n + 1n) });
    assert.deepEqual(y.data, BigInt64Array.of(-(2n ** 62n) - 1n));
  },

  async "an image's data needs no shape"() {
    const x = { width: 2, height: 1, data: Uint8ClampedArray.of(1, 2, 3, 255, 4, 5, 6, 255) };
    const { y } = (await playerOf("picture")).run({ x });
    assert.deepEqual([y.shape, y.data], [[1, 3, 1, 2], floats(-1, -4, -2, -5, -3, -6)]);
  },

  async "each player has its states, which can be read, restored and reset"() {
    const player = await playerOf("sum");
    const step = (on = player) => [...on.run({ x: floats(1, 2) }).y.data];
    assert.deepEqual([step(), step(), step(new Player(player.model))], [[-1, -2], [-2, -4], [-1, -2]]);
    const saved = player.readState("s");
    assert.deepEqual(saved, { type: "float32", shape: [2], data: floats(2, 4) });
    player.resetStates();
    assert.deepEqual(step(), [-1, -2]);
    player.restoreState("s", saved);
    assert.deepEqual(step(), [-3, -6]);
    assert.throws(() => player.readState("t"), failure("INVALID_ARGUMENT", /it has "s"/));
  },

  async "only a seed repeats random numbers"() {
    const draw = async (seed) => (await playerOf("noise", { seed })).run({ x: new Float32Array(8) });
    assert.deepEqual(await draw(0), await draw(0n));
    assert.notDeepEqual(await draw(0), await draw(2n ** 32n));
    assert.notDeepEqual(await draw(), await draw());
    await assert.rejects(draw(-1), failure("INVALID_ARGUMENT", /seed/));
  },

  async "a mistaken call is refused"() {
    const player = await playerOf("scale");
    assert.throws(() => player.run(), failure("INVALID_INPUT", /missing/));
    assert.throws(() => player.run(floats(1, 2)), failure("INVALID_ARGUMENT", /got Float32Array/));
    assert.throws(() => player.run({}, { timeout: 1 }), failure("INVALID_ARGUMENT", /"timeout"/));
    await assert.rejects(playerOf("scale", { threads: 2 }), failure("INVALID_ARGUMENT", /"threads"/));
    assert.throws(() => new Model("scale.nnp"), failure("INVALID_ARGUMENT", /Model.load/));
  },

  async "limits stop a run"() {
    const player = await playerOf("loop");
    const run = (trips, options) => player.run({ trips: BigInt64Array.of(trips), x: floats(0) }, options);
    assert.throws(() => run(9n, { maxLoopTrips: 5 }), failure("LIMIT_EXCEEDED", /maxLoopTrips/));
    const endless = { maxLoopTrips: 2 ** 50, timeoutMs: 20 };
    assert.throws(() => run(2n ** 50n, endless), failure("DEADLINE_EXCEEDED", /timeoutMs$/));
    assert.deepEqual(run(1n, { timeoutMs: Infinity }).y.data, floats(1));
    assert.throws(() => run(1n, { timeoutMs: -5 }), failure("INVALID_ARGUMENT", /got -5$/));
    const frugal = await playerOf("scale", { memoryLimit: 2 ** 16 });
    assert.throws(() => frugal.run({ x: new Float32Array(2 ** 16) }), failure("OUT_OF_MEMORY", /memoryLimit/));
  },

  async "it plays in a worker"() {
    const script = `import("${new URL("nnplay.mjs", import.meta.url)}").then(async ({ Model, Player }) => {
      const { y } = new Player(await Model.load("scale.nnp")).run({ x: Float32Array.of(1, 2) });
      require("node:worker_threads").parentPort.postMessage(y, [y.data.buffer]);
    });`;
    const [y] = await once(new Worker(script, { eval: true }), "message");
    assert.deepEqual(y.data, floats(2, 4));
  },
};

await checks[name]();
