"""A mistake-correcting teacher that uses none of Tutelage's code. It follows docs/protocol.md.

pip install pyzmq msgpack numpy
tutelage check teacher -- python standalone_teacher.py
tutelage run standalone-teacher.toml
"""

import math
import os
import sys

import msgpack
import numpy as np
import zmq

SILENCE = -1


def question_row(dimensions):
    """The fields of a question that this teacher reads, at their offsets."""
    return np.dtype(
        {
            "names": ["lane", "open", "announced", "state"],
            "formats": ["<u4", "u1", "<i4", ("<f8", (dimensions,))],
            "offsets": [0, 15, 28, 40],
        }
    )


def unpack_array(array):
    return np.frombuffer(array["data"], array["dtype"]).reshape(array["shape"])


class Expert:
    def __init__(self, file, world):
        self.segments = unpack_array(file["segments"]).tolist()
        self.offsets = unpack_array(file["offsets"])
        self.weights = unpack_array(file["weights"])
        self.tilings = self.offsets.shape[1]
        self.hashed = self.tilings * math.prod(n + 1 for n in self.segments) > len(self.weights)
        self.low = np.array(world["low"])
        span = world["high"] - self.low
        self.scale = np.divide(self.segments, span, out=np.zeros(len(span)), where=span > 0)

    def values(self, states):
        """The value of each action, with a row for each state."""
        places = np.clip((states - self.low) * self.scale, 0, self.segments)
        cells = (places[:, :, None] + self.offsets).astype(np.uint64)  # state, dimension, tiling
        tiles = np.arange(self.tilings, dtype=np.uint64)
        for dimension, segments in enumerate(self.segments):
            stride = np.uint64(0x9E3779B1 if self.hashed else segments + 1)
            tiles = (tiles * stride + cells[:, dimension]) % 2**32
        if self.hashed:
            z = (tiles ^ (tiles >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
            tiles = (z ^ (z >> 31)) % len(self.weights)
        # Add the tilings in order, so that the sums round as the built-in teachers' do.
        return sum(self.weights[tiles[:, tiling]] for tiling in range(self.tilings))


class Teacher:
    """Serves one batch, whose lanes may differ in their expert and their threshold."""

    def __init__(self, world, brief):
        self.row = question_row(len(world["low"]))
        self.agent_of_lane = np.array([lane["agent"] for lane in brief["lanes"]])
        self.agents = [
            (
                Expert(brief["files"][agent["files"]["expert"]], world),
                agent["settings"].get("options", {}).get("threshold", 0),
            )
            for agent in brief["agents"]
        ]

    def advise(self, rows):
        """Answer each row of questions with a row of advice."""
        questions = np.frombuffer(rows, self.row)
        advice = np.full((len(questions), 2), SILENCE, "<i4")  # action, worse
        agents = self.agent_of_lane[questions["lane"]]
        for agent, (expert, threshold) in enumerate(self.agents):
            chosen = (agents == agent) & (questions["open"] == 1)
            values = expert.values(questions["state"][chosen])
            best, importance = values.argmax(axis=1), np.ptp(values, axis=1)
            corrects = (questions["announced"][chosen] != best) & (importance > threshold)
            advice[chosen, 0] = np.where(corrects, best, SILENCE)
        return advice.tobytes()


def main():
    socket = zmq.Context().socket(zmq.DEALER)
    socket.connect(os.environ["TUTELAGE_ENDPOINT"])

    def send(kind, seq, **fields):
        socket.send(msgpack.packb({"type": kind, "seq": seq, **fields}))

    send("hello", 0, version=1, role="teacher")
    while True:
        request = msgpack.unpackb(socket.recv())
        match request["type"]:
            case "begin":
                teacher = Teacher(request["world"], request["brief"])
                send("join", request["seq"], announcements=True)
            case "consult":
                send("advise", request["seq"], rows=teacher.advise(request["rows"]))
            case "end":
                send("kept", request["seq"])
            case "stop":
                return
            case "error":
                sys.exit(request["reason"])


if __name__ == "__main__":
    main()
