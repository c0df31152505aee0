"""This machine's two ceilings, which the benchmarks divide by. Neither uses Tutelage.

`loop_rate`: the paper's student on Mountain Car, as one compiled loop with no teacher and no
messages, specialised to the paper's settings. `round_trip_rate`: a small msgpack request and its
reply between two processes that share a core.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack
import numpy as np
import zmq
from numba import njit

GRIDS, SIDE = 8, 17
STEP_SIZE = 0.08 / GRIDS


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@njit(cache=True)
def session_steps(seed: int) -> int:
    """One student's 100 episodes. A weight is table[tile, a] + table[tile, 4 + a] * credit."""
    np.random.seed(seed)
    shift_x, shift_v = np.random.random(GRIDS), np.random.random(GRIDS)
    table = np.zeros((GRIDS * SIDE * SIDE, 8))
    flat, marked, active = (
        table.ravel(),
        np.empty(table.size, np.uint32),
        np.empty(GRIDS, np.uint32),
    )
    steps = 0
    for _ in range(100):
        x, v = -0.5, 0.0
        credit, scale, last_q, count = 0.0, 1.0, 0.0, 0
        for step in range(501):
            left = stay = right = -250.0
            column, row = (x + 1.2) * (16 / 1.8), (v + 0.07) * (16 / 0.14)
            for grid in range(GRIDS):
                across, up = np.int32(column + shift_x[grid]), np.int32(row + shift_v[grid])
                tile = active[grid] = np.uint32((grid * SIDE + across) * SIDE + up)
                left += table[tile, 0] + credit * table[tile, 4]
                stay += table[tile, 1] + credit * table[tile, 5]
                right += table[tile, 2] + credit * table[tile, 6]
            chance = np.random.random()
            greedy = 2 if right > max(left, stay) else int(stay > left)
            action = int(chance * 60) if chance < 0.05 else greedy
            if step:
                ahead = 0.0 if x >= 0.5 else (left, stay, right)[action]
                credit += STEP_SIZE * scale * (ahead - 1 - last_q)

            over = x >= 0.5 or step == 500
            scale = 0.0 if over else scale * 0.9
            if scale < 1e-6:
                survivors = 0
                for place in marked[:count]:
                    flat[place] += credit * flat[place + 4]
                    trace = flat[place + 4] * scale
                    flat[place + 4] = trace * (trace > 1e-7)
                    marked[survivors] = place
                    survivors += trace > 1e-7
                credit, scale, count = 0.0, 1.0, survivors
            if over:
                break

            last_q, rise = -250.0, 1 / scale
            for tile in active:
                place = np.uint32(tile * 8 + action)
                marked[count] = place
                count += flat[place + 4] == 0
                last_q += flat[place] + credit * flat[place + 4]
                flat[place] -= credit * rise
                flat[place + 4] += rise
            v = max(-0.07, min(v + 0.001 * (action - 1) - 0.0025 * math.cos(3 * x), 0.07))
            x = max(-1.2, min(x + v, 0.6))
            v = max(v, 0.0) if x == -1.2 else v
            steps += 1
    return steps


def loop_rate(sessions: int = 300) -> float:
    """Learning steps a second."""
    session_steps(0)
    with on_one_core():
        start = time.perf_counter()
        steps = sum(map(session_steps, range(sessions)))
        seconds = time.perf_counter() - start
    assert 295 < steps / sessions / 100 < 315, "the loop no longer learns as the student does"
    return steps / seconds


_MIRROR = """
import sys, msgpack, zmq
socket = zmq.Context().socket(zmq.DEALER)
socket.rcvtimeo = 30_000
socket.connect(sys.argv[1])
while (message := msgpack.unpackb(socket.recv())) is not None:
    socket.send(msgpack.packb(message))
"""


def round_trip_rate(trips: int = 30_000) -> float:
    """Round trips a second."""
    with on_one_core(), tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        endpoint = f"ipc://{folder}/mirror"
        mirror = subprocess.Popen([sys.executable, "-c", _MIRROR, endpoint])
        with context.socket(zmq.DEALER) as socket, mirror:
            socket.rcvtimeo = socket.sndtimeo = 30_000
            socket.bind(endpoint)
            for count in (1, trips):  # the first waits for the mirror to start
                start = time.perf_counter()
                for number in range(count):
                    socket.send(msgpack.packb({"tick": number, "state": bytes(16)}))
                    msgpack.unpackb(socket.recv())
            seconds = time.perf_counter() - start
            socket.send(msgpack.packb(None))
    return trips / seconds


if __name__ == "__main__":
    print(f"{loop_rate():,.0f} steps a second, {round_trip_rate():,.0f} round trips a second")
