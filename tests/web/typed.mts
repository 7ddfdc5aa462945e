// What docs/web.md shows, and what the types must refuse.
import { Model, NnplayError, Player } from "./nnplay.mjs";

const player = new Player(await Model.load("model.nnp"));
const { y } = player.run({ x: { data: Float32Array.of(1, 2, 3, 4), shape: [2, 2] } });
console.log(y.type, y.shape, y.data);

if (y.type !== "float32") throw new Error(y.type);
const floats: Float32Array = y.data;
player.run({ x: y });
player.run({ x: floats }, { timeoutMs: 1000 });

try {
  // @ts-expect-error: a list is no typed array
  player.run({ x: [1, 2] });
  throw new Error("it took a list");
} catch (error) {
  if (!(error instanceof NnplayError) || error.code !== "INVALID_INPUT") throw error;
}

export const fromThePage = async (picture: ImageData, file: File) =>
  new Player(await Model.load(file)).run({ picture });
