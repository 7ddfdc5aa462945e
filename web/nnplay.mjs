// nnplay's player for browsers, workers and Node. nnplay.d.mts documents what this exports.
//
// Each model has an instance of nnplay.wasm to itself, which its players share. A WebAssembly
// memory never shrinks, and this way the garbage collector takes all of it with the model.

// Names for the numbers of nnplay.h.
const CODES = [
  "OK", "INVALID_ARGUMENT", "IO_ERROR", "INVALID_MODEL", "UNSUPPORTED", "INVALID_INPUT",
  "OUT_OF_MEMORY", "BUFFER_TOO_SMALL", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL_ERROR",
  "MISSING_LAYER", "LAYER_FAILED", "LIMIT_EXCEEDED",
];
const PIXELS = [null, "rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420"];
const TYPES = [
  null, "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", null, "bool", "float16",
  "float64", "uint32", "uint64", null, null, "bfloat16",
];
const LOAD_BORROW = 2, LOAD_VERIFY_WEIGHTS = 4;

const ARRAYS = {
  float32: Float32Array, float64: Float64Array, float16: Uint16Array, bfloat16: Uint16Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array, bool: Uint8Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};
const OTHER_ARRAYS = { uint8: "Uint8ClampedArray", float16: "Float16Array" };

const ALIGNMENT = 64;
const MOST_BYTES = 2 ** 31 - 1;

export class NnplayError extends Error {
  name = "NnplayError";

  constructor(code, message, options) {
    super(message, options);
    this.code = code;
  }
}

const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const product = (sizes) => sizes.reduce((x, y) => x * y, 1);
const listOf = (count, item) => Array.from({ length: count }, (_, index) => item(index));
// Unlike instanceof, this knows the objects of other frames.
const classOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** An option as a uint64_t, in which 0 asks for the default. */
function count(name, value = 0) {
  const whole = typeof value === "bigint" || Number.isSafeInteger(value);
  if (whole && value >= 0 && value < 2n ** 64n) return BigInt(value);
  throw new NnplayError("INVALID_ARGUMENT", `${name}: expected an integer from 0 up, got ${value}`);
}

function refuseUnknown(options) {
  const [name] = Object.keys(options);
  if (name !== undefined) throw new NnplayError("INVALID_ARGUMENT", `there is no option "${name}"`);
}

const LIMITS = {
  timeout_us: "timeoutMs", memory_limit: "memoryLimit", max_steps: "maxSteps",
  max_registers: "maxRegisters", max_loop_trips: "maxLoopTrips",
};
/** The player names a limit as C and the command line do. */
const withOwnNames = (message) =>
  message.replace(/ \(--[a-z-]+\)/g, "").replace(/[a-z]+_\w+/g, (name) => LIMITS[name] ?? name);

async function read(source) {
  if (ArrayBuffer.isView(source)) return bytesOf(source);
  if (classOf(source).endsWith("ArrayBuffer")) return new Uint8Array(source);
  const isAddress = typeof source === "string" || classOf(source) === "URL";
  if (!isAddress && !source?.arrayBuffer) {
    throw new NnplayError("INVALID_ARGUMENT", `expected a URL or bytes, got ${classOf(source)}`);
  }
  try {
    if (isAddress && globalThis.process?.versions?.node && !/^(https?|data|blob):/i.test(source)) {
      const files = "node:fs/promises"; // in a variable, so that bundlers leave it alone
      const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ files);
      return await readFile(/^file:/i.test(source) ? new URL(source) : source);
    }
    const body = isAddress ? await fetch(source) : source;
    if (body.ok === false) throw new Error(`the server answered ${body.status}`);
    return new Uint8Array(await body.arrayBuffer());
  } catch (cause) {
    throw new NnplayError("IO_ERROR", `cannot read "${source.url ?? source}": ${cause.message}`, { cause });
  }
}

async function compile(source) {
  if (source instanceof WebAssembly.Module) return source;
  const bytes = await read(source);
  return WebAssembly.compile(bytes).catch((cause) => {
    const message = `cannot compile nnplay.wasm, which needs SIMD and exceptions: ${cause.message}`;
    throw new NnplayError("UNSUPPORTED", message, { cause });
  });
}

let compiled;
/** The nnplay.wasm beside this file, compiled once. A failure is tried again the next time. */
function usualModule() {
  return (compiled ??= compile(new URL("nnplay.wasm", import.meta.url)).catch((error) => {
    compiled = undefined;
    throw error;
  }));
}

/** An instance of nnplay.wasm, and the ways in and out of its memory. layouts.cpp checks offsets. */
class Instance {
  #view;
  #temporaries = [];

  static async of(module) {
    const instance = new Instance();
    try {
      instance.api = (await WebAssembly.instantiate(module, instance.#imports(module))).exports;
      instance.api._initialize();
    } catch (cause) {
      if (cause instanceof RangeError) throw new NnplayError("OUT_OF_MEMORY", cause.message, { cause });
      throw new NnplayError("INVALID_ARGUMENT", `that is not nnplay.wasm: ${cause.message}`, { cause });
    }
    return instance;
  }

  /** A clock, random numbers and an empty environment. No other call of WASI is supported. */
  #imports(module) {
    const NOT_SUPPORTED = 52;
    const offered = {
      clock_time_get: (_clock, _precision, at) =>
        this.view.setBigUint64(at, BigInt(Math.round(performance.now() * 1e6)), true),
      random_get: (at, size) => void this.bytes(at, size).set(listOf(size, () => Math.random() * 256)),
      environ_sizes_get: (...places) => places.forEach((at) => this.view.setUint32(at, 0)),
      environ_get() {},
    };
    for (const { name } of WebAssembly.Module.imports(module)) offered[name] ??= () => NOT_SUPPORTED;
    return { wasi_snapshot_preview1: offered, env: { emscripten_notify_memory_growth() {} } };
  }

  /** Valid until the next call of the API, which may move the memory. */
  get view() {
    const { buffer } = this.api.memory;
    if (this.#view?.buffer !== buffer) this.#view = new DataView(buffer);
    return this.#view;
  }

  bytes(at, size) {
    return new Uint8Array(this.view.buffer, at, size);
  }

  word(at) {
    return this.view.getUint32(at, true);
  }

  long(at) {
    return Number(this.view.getBigInt64(at, true));
  }

  sizes(at, rank) {
    return listOf(rank, (axis) => this.long(at + 8 * axis));
  }

  text(at, size = this.bytes(at).indexOf(0)) {
    return new TextDecoder().decode(this.bytes(at, size));
  }

  allocate(size) {
    // A larger number would wrap on its way in.
    const padded = Math.ceil((size + 1) / ALIGNMENT) * ALIGNMENT;
    const at = padded <= MOST_BYTES ? this.api.aligned_alloc(ALIGNMENT, padded) : 0;
    if (at !== 0) return at;
    throw new NnplayError(
      "OUT_OF_MEMORY",
      `no room for ${size} bytes: in WebAssembly a model and its tensors share at most 2 GiB; ` +
        "give smaller inputs, or convert the model with --weights",
    );
  }

  /** Calls `body`, and frees the temporaries that it made. */
  scope(body) {
    const first = this.#temporaries.length;
    try {
      return body();
    } finally {
      for (const at of this.#temporaries.splice(first)) this.api.free(at);
    }
  }

  temporary(size) {
    const at = this.allocate(size);
    this.#temporaries.push(at);
    return at;
  }

  copy(array) {
    const at = this.temporary(array.byteLength);
    this.bytes(at).set(bytesOf(array));
    return at;
  }

  string(text) {
    return this.copy(new TextEncoder().encode(`${text}\0`));
  }

  /** A struct that begins with its size, from its fields by offset. A BigInt takes 64 bits. */
  struct(size, fields) {
    const at = this.temporary(size);
    this.bytes(at, size).fill(0);
    this.view.setUint32(at, size, true);
    for (const [offset, value] of Object.entries(fields)) {
      this.view[typeof value === "bigint" ? "setBigUint64" : "setUint32"](at + +offset, value, true);
    }
    return at;
  }

  check(error) {
    if (error === 0) return;
    const code = CODES[this.api.nnp_error_code(error)];
    const message = this.text(this.api.nnp_error_message(error));
    this.api.nnp_error_free(error);
    throw new NnplayError(code, /MEMORY|EXCEEDED/.test(code) ? withOwnNames(message) : message);
  }

  /** The handle that `call` writes to the place that it is given. */
  create(call) {
    return this.scope(() => {
      const result = this.temporary(4);
      this.check(call(result));
      return this.word(result);
    });
  }

  port(at) {
    const rank = this.word(at + 12);
    return Object.freeze({
      name: this.text(this.word(at + 8)),
      type: TYPES[this.word(at + 4)],
      shape: Object.freeze(this.sizes(this.word(at + 20), rank)),
      axisNames: listOf(rank, (axis) => this.text(this.word(this.word(at + 36) + 4 * axis))),
      pixels: PIXELS[this.word(at + 16)],
    });
  }

  /** Copies a caller's value in, as an nnp_tensor. */
  tensorIn(port, value) {
    const { data, shape } = tensorFor(port, value);
    return this.struct(40, {
      4: TYPES.indexOf(port.type),
      8: this.copy(data),
      16: BigInt(data.byteLength),
      24: shape.length,
      28: this.copy(BigInt64Array.from(shape, BigInt)),
    });
  }

  tensorOut(type, shape, at) {
    const data = new ARRAYS[type](product(shape));
    bytesOf(data).set(this.bytes(at, data.byteLength));
    return { type, shape, data };
  }
}

/** Checks what the caller gave for a port, and works out its shape if that was left out. */
function tensorFor(port, value) {
  const refuse = (problem) => {
    throw new NnplayError("INVALID_INPUT", `"${port.name}": ${problem}`);
  };
  if (value === undefined || value === null) refuse("it is missing");
  const data = value.data ?? value;
  const wanted = ARRAYS[port.type].name;
  if (classOf(data) !== wanted && classOf(data) !== OTHER_ARRAYS[port.type]) {
    refuse(`expected ${port.type} elements in a ${wanted}, got ${classOf(data)}`);
  }
  if (value.type && value.type !== port.type) refuse(`expected ${port.type}, got ${value.type}`);
  let shape = value.shape;
  if (!shape && value.width !== undefined) {
    if (port.pixels !== "rgba") refuse("give { data, shape }; an ImageData needs --image and --pixels rgba");
    shape = [1, value.height, value.width, 4];
  } else if (!shape) {
    const fixed = port.shape.filter((size) => size >= 0);
    if (fixed.length + 1 < port.shape.length) refuse("several axes are dynamic; give { data, shape }");
    const free = Math.ceil(data.length / product(fixed));
    shape = port.shape.map((size) => (size < 0 ? free : size));
  }
  if (!Array.isArray(shape) || !shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    refuse(`expected a shape that is an array of sizes, got ${shape}`);
  }
  if (product(shape) !== data.length) {
    refuse(`expected ${product(shape)} elements for the shape [${shape.join(", ")}], got ${data.length}`);
  }
  return { data, shape };
}

function indexOf(ports, name, kind) {
  const index = ports.findIndex((port) => port.name === name);
  if (index >= 0) return index;
  const names = ports.map((port) => `"${port.name}"`).join(", ") || "none";
  throw new NnplayError("INVALID_ARGUMENT", `the model has no ${kind} "${name}"; it has ${names}`);
}

/** Each Model's instance and nnp_model. */
const loaded = new WeakMap();

export class Model {
  constructor(source) {
    if (source !== undefined) throw new NnplayError("INVALID_ARGUMENT", "use `await Model.load(...)`");
  }

  static async load(source, { wasm, maxSteps, maxRegisters, ...unknown } = {}) {
    refuseUnknown(unknown);
    const [file, module] = await Promise.all([read(source), wasm ? compile(wasm) : usualModule()]);
    const instance = await Instance.of(module);
    const { api } = instance;
    const at = instance.allocate(file.length);
    instance.bytes(at).set(file);
    const handle = instance.create((result) => {
      const options = instance.struct(32, {
        4: LOAD_BORROW | LOAD_VERIFY_WEIGHTS,
        16: count("maxSteps", maxSteps),
        24: count("maxRegisters", maxRegisters),
      });
      return api.nnp_model_load_memory(at, BigInt(file.length), options, result);
    });

    const ports = (total, port) => Object.freeze(listOf(total, (i) => instance.port(port(i))));
    const entry = (index) => {
      const key = api.nnp_model_metadata_key(handle, index);
      const size = instance.temporary(8);
      const value = api.nnp_model_metadata(handle, key, size);
      return [instance.text(key), instance.text(value, instance.long(size))];
    };
    const model = Object.assign(new Model(), {
      inputs: ports(api.nnp_model_input_count(handle), (i) => api.nnp_model_input(handle, i)),
      outputs: ports(api.nnp_model_output_count(handle), (i) => api.nnp_model_output(handle, i)),
      states: ports(api.nnp_model_state_count(handle), (i) => api.nnp_model_state(handle, i)),
      metadata: new Map(instance.scope(() => listOf(api.nnp_model_metadata_count(handle), entry))),
    });
    loaded.set(model, { instance, handle });
    return Object.freeze(model);
  }
}

// A forgotten player's memory goes back to its model's other players.
const forgotten = new FinalizationRegistry(({ api, handle }) => api.nnp_player_free(handle));

export class Player {
  #instance;
  #pointer;

  constructor(model, { seed, isa = "", memoryLimit, ...unknown } = {}) {
    refuseUnknown(unknown);
    if (!loaded.has(model)) {
      throw new NnplayError("INVALID_ARGUMENT", "expected a model, from `await Model.load(...)`");
    }
    const { instance, handle } = loaded.get(model);
    const { api } = instance;
    this.#instance = instance;
    this.#pointer = instance.create((result) => {
      const options = instance.struct(72, {
        12: instance.string(isa),
        48: count("memoryLimit", memoryLimit),
        56: count("seed", seed),
        64: seed === undefined ? 0 : 1,
      });
      return api.nnp_player_create(handle, options, result);
    });
    forgotten.register(this, { api, handle: this.#pointer }, this);
    this.model = model;
    this.isa = instance.text(api.nnp_player_isa(this.#pointer));
  }

  get #handle() {
    if (this.#pointer !== 0) return this.#pointer;
    throw new NnplayError("INVALID_ARGUMENT", "the player has been freed");
  }

  get arenaBytes() {
    return Number(this.#instance.api.nnp_player_arena_bytes(this.#handle));
  }

  run(inputs = {}, { timeoutMs = 0, maxLoopTrips, ...unknown } = {}) {
    refuseUnknown(unknown);
    if (classOf(inputs) !== "Object") {
      throw new NnplayError("INVALID_ARGUMENT", `expected { name: input }, got ${classOf(inputs)}`);
    }
    if (!(timeoutMs >= 0)) {
      throw new NnplayError("INVALID_ARGUMENT", `timeoutMs: expected a number from 0 up, got ${timeoutMs}`);
    }
    const instance = this.#instance;
    const { api } = instance;
    for (const name of Object.keys(inputs)) indexOf(this.model.inputs, name, "input");
    instance.scope(() => {
      const tensors = this.model.inputs.map((port) => instance.tensorIn(port, inputs[port.name]));
      const options = instance.struct(40, {
        16: BigInt(Math.min(Math.ceil(timeoutMs * 1000), Number.MAX_SAFE_INTEGER)),
        32: count("maxLoopTrips", maxLoopTrips),
      });
      const list = instance.copy(Uint32Array.from(tensors));
      instance.check(api.nnp_player_run(this.#handle, list, tensors.length, options));
    });
    const output = ({ name, type }, index) => {
      const at = api.nnp_player_output(this.#handle, index);
      const shape = instance.sizes(instance.word(at + 28), instance.word(at + 24));
      return [name, instance.tensorOut(type, shape, instance.word(at + 8))];
    };
    return Object.fromEntries(this.model.outputs.map(output));
  }

  resetStates() {
    this.#instance.api.nnp_player_reset_states(this.#handle);
  }

  readState(name) {
    const instance = this.#instance;
    const { api } = instance;
    const index = indexOf(this.model.states, name, "state");
    const { type, shape: declared } = this.model.states[index];
    const shape = instance.sizes(api.nnp_player_state_shape(this.#handle, index), declared.length);
    const size = product(shape) * ARRAYS[type].BYTES_PER_ELEMENT;
    return instance.scope(() => {
      const at = instance.temporary(size);
      instance.check(api.nnp_player_read_state(this.#handle, index, at, BigInt(size)));
      return instance.tensorOut(type, shape, at);
    });
  }

  restoreState(name, value) {
    const instance = this.#instance;
    const index = indexOf(this.model.states, name, "state");
    instance.scope(() => {
      const tensor = instance.tensorIn(this.model.states[index], value);
      instance.check(instance.api.nnp_player_restore_state(this.#handle, index, tensor));
    });
  }

  free() {
    forgotten.unregister(this);
    this.#instance.api.nnp_player_free(this.#pointer);
    this.#pointer = 0;
  }
}
