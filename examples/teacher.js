// Mistake correcting in Node.js. It relies on nothing but what docs/protocol.md specifies.
//
//   npm install
//   tutelage check teacher -- node teacher.js
//   tutelage run node-teacher.toml

import { decode, encode } from "@msgpack/msgpack";
import { Dealer } from "zeromq";

const SILENT = -1;
const QUESTION = { lane: 0, open: 15, announced: 28, state: 40 }; // byte offsets

const view = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

function numbers({ dtype, data }) {
  const bytes = view(data);
  const read = (at) =>
    dtype === "<i8" ? Number(bytes.getBigInt64(at, true)) : bytes.getFloat64(at, true);
  return Float64Array.from({ length: data.length / 8 }, (_, i) => read(8 * i));
}

function scramble(tile) {
  let z = BigInt(tile);
  z = BigInt.asUintN(64, (z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
  z = BigInt.asUintN(64, (z ^ (z >> 27n)) * 0x94d049bb133111ebn);
  return z ^ (z >> 31n);
}

// Returns a function from a state to the value of each action.
function openExpert(file, { low, high, actions }) {
  if (!file.weights) throw new Error("this teacher needs a tiled expert");
  const [segments, offsets, weights] = [file.segments, file.offsets, file.weights].map(numbers);
  const tilings = file.offsets.shape[1];
  const tiles = file.weights.shape[0];
  const hashed = segments.reduce((all, count) => all * (count + 1), tilings) > tiles;

  return (state) => {
    const values = new Array(actions).fill(0);
    for (let tiling = 0; tiling < tilings; tiling++) {
      let tile = tiling;
      state.forEach((x, d) => {
        const scale = high[d] > low[d] ? segments[d] / (high[d] - low[d]) : 0;
        const place = Math.min(Math.max((x - low[d]) * scale, 0), segments[d]);
        const cell = Math.floor(place + offsets[d * tilings + tiling]);
        tile = (Math.imul(tile, hashed ? 0x9e3779b1 : segments[d] + 1) + cell) >>> 0;
      });
      if (hashed) tile = Number(scramble(tile) % BigInt(tiles));
      for (let a = 0; a < actions; a++) values[a] += weights[tile * actions + a];
    }
    return values;
  };
}

// Returns a function from the rows of a consult to the rows of its advise.
function beginBatch({ world, brief }) {
  const agents = brief.agents.map(({ settings, files }) => ({
    threshold: settings.options?.threshold ?? 1,
    appraise: openExpert(brief.files[files.expert], world),
  }));
  const rowSize = QUESTION.state + 8 * world.low.length;

  function decide(row) {
    if (!row.getUint8(QUESTION.open)) return SILENT;
    const { threshold, appraise } = agents[brief.lanes[row.getUint32(QUESTION.lane, true)].agent];
    const values = appraise(world.low.map((_, d) => row.getFloat64(QUESTION.state + 8 * d, true)));
    const best = values.indexOf(Math.max(...values));
    const mistaken = row.getInt32(QUESTION.announced, true) !== best;
    return mistaken && values[best] - Math.min(...values) > threshold ? best : SILENT;
  }

  return (questions) => {
    const advice = Buffer.alloc((8 * questions.length) / rowSize);
    for (let i = 0; i * rowSize < questions.length; i++) {
      advice.writeInt32LE(decide(view(questions.subarray(i * rowSize))), 8 * i);
      advice.writeInt32LE(SILENT, 8 * i + 4); // `worse`: this is no pair
    }
    return advice;
  };
}

const socket = new Dealer({ linger: 500 });
socket.connect(process.env.TUTELAGE_ENDPOINT);
await socket.send(encode({ type: "hello", seq: 0, version: 1, role: "teacher" }));

let answer;
for await (const [frame] of socket) {
  const request = decode(frame);
  const reply = (type, fields) => socket.send(encode({ type, seq: request.seq, ...fields }));
  if (request.type === "begin") {
    answer = beginBatch(request);
    await reply("join", { announcements: true });
  } else if (request.type === "consult") {
    await reply("advise", { rows: answer(request.rows) });
  } else if (request.type === "end") {
    await reply("kept");
  } else {
    process.exitCode = request.type === "stop" ? 0 : 1;
    socket.close();
  }
}
