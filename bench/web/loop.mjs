// For against_native.py: answers each line of its input with the seconds that so many runs took.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [module, file, described] = process.argv.slice(2);
const { Model, Player } = await import(module);
const player = new Player(await Model.load(file));
const inputs = {};
for (const { name, path, shape, array } of JSON.parse(described)) {
  inputs[name] = { shape, data: new globalThis[array](new Uint8Array(readFileSync(path)).buffer) };
}

for await (const count of createInterface({ input: process.stdin })) {
  const start = performance.now();
  for (let left = Number(count); left > 0; --left) player.run(inputs);
  console.log((performance.now() - start) / 1000);
}
