// node replay.mjs MODEL.onnx FRAMES.json LEAD_MS
// Pushes recorded frames as a tracker would, and prints the forecast after the last of them.
import { readFileSync } from "node:fs";
import { Forecaster } from "./forecaster.mjs";

const [model, recording, leadMs] = process.argv.slice(2);
const forecaster = await Forecaster.open(readFileSync(model));
for (const { time_ms: timeMs, ...frame } of JSON.parse(readFileSync(recording, "utf8"))) {
  forecaster.push(timeMs, frame);
}
console.log(JSON.stringify(await forecaster.at(Number(leadMs))));
