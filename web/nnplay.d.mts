// nnplay's player for browsers, workers and Node. It needs nnplay.wasm beside it.

/** The array that holds each type. float16 and bfloat16 are given as their bits. */
export interface Arrays {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  /** Each element is 0 or 1. */
  bool: Uint8Array;
}

export type ElementType = keyof Arrays;

/** Dense and row-major. Its data is a copy, which is yours to keep or transfer. */
export type Tensor = {
  [Type in ElementType]: { type: Type; shape: number[]; data: Arrays[Type] };
}[ElementType];

type Elements = Arrays[ElementType] | Uint8ClampedArray;

/**
 * An array alone will do for a port with at most one dynamic axis, and an ImageData for one that was
 * converted with `--pixels rgba`. Types are never converted.
 */
export type Input =
  | Elements
  | { data: Elements; shape?: readonly number[]; type?: ElementType }
  | { data: Elements; width: number; height: number };

/** A URL, under Node also a path; bytes; or a Response, a Blob or a File. */
export type Source =
  | string
  | URL
  | ArrayBufferLike
  | ArrayBufferView
  | { arrayBuffer(): Promise<ArrayBuffer> };

/** An input, output or state. */
export interface Port {
  readonly name: string;
  readonly type: ElementType;
  /** -1 for a dynamic axis. */
  readonly shape: readonly number[];
  /** "" where there is none. */
  readonly axisNames: readonly string[];
  /** Set if it takes pictures. */
  readonly pixels: "rgb" | "bgr" | "rgba" | "bgra" | "gray" | "nv12" | "i420" | null;
}

/** What every failure throws. Its message gives the cause and the remedy. */
export class NnplayError extends Error {
  /** The C API's code, without its prefix. */
  readonly code:
    | "INVALID_ARGUMENT"
    | "IO_ERROR"
    | "INVALID_MODEL"
    | "UNSUPPORTED"
    | "INVALID_INPUT"
    | "OUT_OF_MEMORY"
    | "DEADLINE_EXCEEDED"
    | "INTERNAL_ERROR"
    | "MISSING_LAYER"
    | "LIMIT_EXCEEDED";
}

export interface LoadOptions {
  /** Where nnplay.wasm is, if not beside nnplay.mjs. */
  wasm?: Source | WebAssembly.Module;
  /** Limits on the file's program: 250,000 steps and 4,000,000 registers by default. */
  maxSteps?: number;
  maxRegisters?: number;
}

/** A .nnp file, checked and ready for any number of players. The garbage collector frees it. */
export class Model {
  private constructor();
  /** Bytes are copied, and must stay as they are until the promise settles. */
  static load(source: Source, options?: LoadOptions): Promise<Model>;

  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  readonly states: readonly Port[];
  readonly metadata: ReadonlyMap<string, string>;
}

export interface PlayerOptions {
  /** Makes random operators repeatable. */
  seed?: number | bigint;
  /** On the memory for tensors and scratch, in bytes. */
  memoryLimit?: number;
  /** The kernel set. "portable" is many times slower. */
  isa?: "simd128" | "portable";
}

export interface RunOptions {
  timeoutMs?: number;
  /** Of all the run's loops together: 10,000,000 by default. */
  maxLoopTrips?: number;
}

/** One caller's memory and states. */
export class Player {
  constructor(model: Model, options?: PlayerOptions);

  readonly model: Model;
  readonly isa: "simd128" | "portable";
  /** What the tensors of the last run took. */
  readonly arenaBytes: number;

  /** Takes and gives tensors by name. It blocks, and the player stays usable after a failure. */
  run(inputs?: Readonly<Record<string, Input>>, options?: RunOptions): Record<string, Tensor>;

  /** Puts every state back to how it starts. */
  resetStates(): void;
  readState(name: string): Tensor;
  restoreState(name: string, value: Input): void;

  /** Gives its memory to the model's other players now, and not when it is collected. */
  free(): void;
}
