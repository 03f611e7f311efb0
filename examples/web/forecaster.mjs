// Drives a graph from `spl-tf export --format=engine`, in a browser or under Node. See docs/engines.md.
import * as ort from "onnxruntime-web";

const MEMORY_MS = 2000; // The graph reads nothing older.

const tensor = (values, shape) => new ort.Tensor("float32", Float32Array.from(values, (v) => v ?? NaN), shape);

export class Forecaster {
  frames = [];

  /** `model` is the URL of the .onnx file, or its bytes. */
  static async open(model) {
    const forecaster = new Forecaster();
    forecaster.session = await ort.InferenceSession.create(model);
    return forecaster;
  }

  /**
   * Adds a frame. For a rig it is `{rotations: [[x, y, z, w], ...], root_positions: [x, y, z]}`, and for keypoints
   * `{positions: [[x, y, z], ...]}`. A number that the tracker lost is NaN or null.
   */
  push(timeMs, frame) {
    this.frames = this.frames.filter((old) => old.timeMs <= timeMs && timeMs - old.timeMs < MEMORY_MS);
    this.frames.push({ timeMs, frame });
  }

  /** The forecast for `leadMs` after the newest frame, as flat arrays by the names of the graph's outputs. */
  async at(leadMs) {
    const count = this.frames.length;
    const newest = this.frames.at(-1);
    const ages = this.frames.map((old) => newest.timeMs - old.timeMs);
    const inputs = { ages_ms: tensor(ages, [count]), lead_ms: tensor([leadMs], [1]) };
    for (const [name, values] of Object.entries(newest.frame)) {
      const shape = Array.isArray(values[0]) ? [values.length, values[0].length] : [values.length];
      inputs[name] = tensor(this.frames.map((old) => old.frame[name]).flat(2), [count, ...shape]);
    }
    const outputs = await this.session.run(inputs);
    return Object.fromEntries(Object.entries(outputs).map(([name, output]) => [name, Array.from(output.data)]));
  }
}
