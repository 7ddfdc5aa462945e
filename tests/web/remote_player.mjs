// tests/remote/remote_player.cpp, for the nnplay.mjs in NNPLAY_WASM_BUILD. It has only one thread.
import { readSync, writeSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { Model, NnplayError, Player } = await import(
  pathToFileURL(`${process.env.NNPLAY_WASM_BUILD}/nnplay.mjs`)
);

// By their numbers in nnplay.h.
const TYPES = {
  1: ["float32", Float32Array], 2: ["uint8", Uint8Array], 3: ["int8", Int8Array],
  4: ["uint16", Uint16Array], 5: ["int16", Int16Array], 6: ["int32", Int32Array],
  7: ["int64", BigInt64Array], 9: ["bool", Uint8Array], 10: ["float16", Uint16Array],
  11: ["float64", Float64Array], 12: ["uint32", Uint32Array], 13: ["uint64", BigUint64Array],
  16: ["bfloat16", Uint16Array],
};
const CODES = {
  INVALID_ARGUMENT: 1, IO_ERROR: 2, INVALID_MODEL: 3, UNSUPPORTED: 4, INVALID_INPUT: 5,
  OUT_OF_MEMORY: 6, DEADLINE_EXCEEDED: 9, INTERNAL_ERROR: 10, MISSING_LAYER: 11, LIMIT_EXCEEDED: 13,
};

function readBytes(size) {
  const bytes = new Uint8Array(size);
  for (let at = 0, count; at < size; at += count) {
    count = readSync(0, bytes, at, size - at);
    if (count === 0) process.exit();
  }
  return bytes.buffer;
}

const readLong = () => new BigInt64Array(readBytes(8))[0];
const readNumber = () => Number(readLong());
const readList = (item) => Array.from({ length: readNumber() }, item);
const readText = () => new TextDecoder().decode(readBytes(readNumber()));

function readTensor() {
  const [type, Elements] = TYPES[readNumber()];
  return { type, shape: readList(readNumber), data: new Elements(readBytes(readNumber())) };
}

/** Numbers, and strings or arrays after their sizes. */
function write(...fields) {
  const number = (value) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer);
  const encode = (field) => {
    if (typeof field === "number") return [number(field)];
    const bytes = Buffer.from(field.buffer ?? field);
    return [number(bytes.length), bytes];
  };
  const bytes = Buffer.concat(fields.flatMap(encode));
  for (let at = 0; at < bytes.length; ) at += writeSync(1, bytes, at);
}

const players = new Map();

async function create(key) {
  const [path, _threads, isa, seed] = [readText(), readNumber(), readText(), readLong()];
  const options = { isa, seed: BigInt.asUintN(64, seed) || undefined };
  players.set(key, new Player(await Model.load(path), options));
  write(0, players.get(key).isa);
}

function run(key) {
  const player = players.get(key);
  const [_outputs, tensors] = [readNumber(), readList(readTensor)];
  const inputs = Object.fromEntries(player.model.inputs.map(({ name }, i) => [name, tensors[i]]));
  const outputs = player.run(inputs);
  write(0, player.arenaBytes);
  for (const { name } of player.model.outputs) {
    const { type, shape, data } = outputs[name];
    const code = Object.keys(TYPES).find((each) => TYPES[each][0] === type);
    write(Number(code), shape.length, ...shape, data);
  }
}

function free(key) {
  players.get(key)?.free();
  players.delete(key);
}

for (;;) {
  try {
    await [create, run, free][readNumber()](readNumber());
  } catch (error) {
    if (!(error instanceof NnplayError)) throw error;
    write(CODES[error.code], error.message);
  }
}
