// A mistake-correcting teacher in Node.js. It follows docs/protocol.md. In this folder:
//
//   npm install
//   tutelage check teacher -- node teacher.js
//   tutelage run node-teacher.toml
import { realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { decode, encode } from "@msgpack/msgpack";
import { Dealer } from "zeromq";

// Decoded bytes may start at any offset, so copy them before viewing them as 64-bit numbers.
export const aligned = (array) => new Uint8Array(array.data).buffer;

// Picks one of `count` tiles. The products need all 64 bits, hence BigInt.
function hash(tile, count) {
  let z = BigInt(tile);
  z = BigInt.asUintN(64, (z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
  z = BigInt.asUintN(64, (z ^ (z >> 27n)) * 0x94d049bb133111ebn);
  return Number((z ^ (z >> 31n)) % BigInt(count));
}

// Returns a function from a state to the expert's action values.
export function loadTiles(file, { actions, low, high }) {
  if (!file.segments) throw new Error("this teacher cannot read this kind of expert");
  const segments = Array.from(new BigInt64Array(aligned(file.segments)), Number);
  const offsets = new Float64Array(aligned(file.offsets));
  const weights = new Float64Array(aligned(file.weights));
  const tilings = file.offsets.shape[1];
  const tiles = file.weights.shape[0];
  const hashed = segments.reduce((product, n) => product * (n + 1), tilings) > tiles;
  const scales = segments.map((n, d) => (high[d] === low[d] ? 0 : n / (high[d] - low[d])));
  return (state) => {
    const values = new Array(actions).fill(0);
    for (let t = 0; t < tilings; t++) {
      let tile = t;
      segments.forEach((n, d) => {
        const place = Math.min(Math.max((state[d] - low[d]) * scales[d], 0), n);
        const stride = hashed ? 0x9e3779b1 : n + 1;
        tile = (Math.imul(tile, stride) + Math.floor(place + offsets[d * tilings + t])) >>> 0;
      });
      if (hashed) tile = hash(tile, tiles);
      for (let a = 0; a < actions; a++) values[a] += weights[tile * actions + a];
    }
    return values;
  };
}

// Returns the teaching rule: from a question to advice, or -1 for silence.
function makeRule(agent, { world, brief }, loadExpert) {
  if (!world.low.length) throw new Error("this teacher needs short vectors as states, not images");
  const expert = loadExpert(brief.files[agent.files.expert], world);
  const threshold = agent.settings.options?.threshold ?? 0;
  return (state, mask, announced) => {
    const values = expert(state).map((value, action) => (mask[action] === 0 ? null : value));
    const allowed = values.filter((value) => value !== null);
    const highest = Math.max(...allowed);
    const best = values.indexOf(highest);
    return announced !== best && highest - Math.min(...allowed) > threshold ? best : -1;
  };
}

// Answers each row of questions with a row of advice.
function advise(rows, { world, steps, frame, brief, rules }) {
  const maskStart = 40 + 8 * world.low.length;
  const maskEnd = maskStart + (world.masked ? world.actions : 0);
  const size = maskEnd + (steps ? 8 : 0) + (frame?.length ? frame[0] * frame[1] * frame[2] : 0);
  const advice = Buffer.alloc((rows.length / size) * 8, 0xff); // Every field starts as -1.
  for (let i = 0; i < rows.length / size; i++) {
    const question = Buffer.from(rows.buffer, rows.byteOffset + i * size, size);
    const open = question.readUInt8(15);
    if (!open) continue;
    const lane = brief.lanes[question.readUInt32LE(0)];
    const announced = question.readInt32LE(28);
    const state = world.low.map((_, d) => question.readDoubleLE(40 + 8 * d));
    const mask = question.subarray(maskStart, maskEnd);
    advice.writeInt32LE(rules[lane.agent](state, mask, announced), i * 8);
  }
  return advice;
}

// Serves a whole run. `loadExpert` is as `loadTiles`; network_teacher.js brings another.
export async function teach(loadExpert) {
  const socket = new Dealer();
  const send = (type, seq, fields) => socket.send(encode({ type, seq, ...fields }));
  socket.connect(process.env.TUTELAGE_ENDPOINT);
  await send("hello", 0, { version: 2, role: "teacher" });

  let batch;
  for await (const [frame] of socket) {
    const request = decode(frame);
    const { type, seq, brief } = request;
    if (type === "begin") {
      try {
        batch = { ...request, rules: brief.agents.map((a) => makeRule(a, request, loadExpert)) };
        await send("join", seq, { announcements: true });
      } catch (error) {
        await send("error", 0, { reason: error.message });
      }
    } else if (type === "consult") {
      await send("advise", seq, { rows: advise(request.rows, batch) });
    } else if (type === "end") {
      await send("kept", seq);
    } else {
      if (type === "error") console.error(request.reason);
      process.exit(type === "stop" ? 0 : 1);
    }
  }
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) await teach(loadTiles);
