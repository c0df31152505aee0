// The teacher of teacher.js, for an expert that a `dqn` learned. In this folder:
//
//   npm install
//   tutelage check teacher -- node network_teacher.js
//
// An experiment whose student is `dqn` has such an expert by default, and names this teacher so:
//
//   teacher = { kind = "external", command = ["node", "network_teacher.js"] }
//
// States must be short vectors: there are no convolutions here.
import { aligned, loadTiles, teach } from "./teacher.js";

const TYPES = { "<f4": Float32Array, "<f8": Float64Array, "<i8": BigInt64Array };
const numbers = (array) => Array.from(new TYPES[array.dtype](aligned(array)), Number);

// Returns a function from a state to the network's inputs. Each row of `runs` is a start, a length
// and a number of choices. With choices, each number of the run becomes a one-hot vector.
function loadInputs(file) {
  const [runs, centre, scale] = [file.runs, file.centre, file.scale].map(numbers);
  return (state) => {
    const inputs = [];
    for (let run = 0, read = 0; run < runs.length; run += 3) {
      const [start, length, choices] = runs.slice(run, run + 3);
      for (let d = start; d < start + length; d++, read++) {
        const number = (state[d] - centre[read]) * scale[read];
        if (!choices) inputs.push(number);
        for (let choice = 0; choice < choices; choice++) inputs.push(number === choice ? 1 : 0);
      }
    }
    return inputs;
  };
}

// Returns a dense layer, whose weights have a row for each input.
function loadLayer(file, n) {
  const [weights, biases] = [file[`weights-${n}`], file[`biases-${n}`]].map(numbers);
  return (inputs) =>
    biases.map((bias, unit) =>
      inputs.reduce((sum, input, row) => sum + input * weights[row * biases.length + unit], bias),
    );
}

// Returns a function from a state to the expert's action values. Built-in teachers work in 32 bits
// and this works in 64, so they may disagree where two actions are all but tied.
function loadNetwork(file) {
  const read = loadInputs(file);
  const hidden = [];
  while (file[`weights-${hidden.length}`]) hidden.push(loadLayer(file, hidden.length));
  const [output, shortcut] = hidden.splice(-2); // The shortcut leads from inputs to values.
  return (state) => {
    const inputs = read(state);
    const units = hidden.reduce((own, layer) => layer(own).map((x) => Math.max(x, 0)), inputs);
    const direct = shortcut(inputs);
    return output(units).map((value, action) => value + direct[action]);
  };
}

await teach((file, world) => (file.runs ? loadNetwork(file) : loadTiles(file, world)));
