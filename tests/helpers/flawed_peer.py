"""python flawed_peer.py ROLE FLAW [SESSION]: an agent with one flaw, and none of Tutelage's code.

With the flaw "none" it keeps every rule. With SESSION it takes one lane at a time, and the flaw
waits for that session.
"""

import os
import random
import struct
import subprocess
import sys
import time

import msgpack
import zmq

role, flaw, *from_session = sys.argv[1:]
active = not from_session
print(f"last words of {flaw}", file=sys.stderr, flush=True)


def has(name):
    return active and flaw == name


def send(kind, seq, **fields):
    socket.send(msgpack.packb({"type": kind, "seq": seq, **fields}))


def reply(kind, seq, rows):
    data = b"".join(struct.pack(f"<{len(row)}i", *row) for row in rows)
    if has("dies"):
        sys.exit(3)
    if has("late"):
        time.sleep(deadline + 1.5)
    if has("thinks") and request["seq"] == first_seq:
        for _ in range(6):
            send("busy", 0)
            time.sleep(deadline / 2)
    if has("floods"):
        os.write(1, b"x" * 2**20)
        os.write(2, b"y" * 2**18)
    if has("gives-up"):
        return send("error", 0, reason="secret \x1b[2J")
    if has("garbage"):
        return socket.send(b"\xc1\xff garbage")
    if has("nested"):
        return socket.send(b"\x83\xa4rows" + b"\x91" * 500_000 + b"\x00\xa3seq\x00\xa4type\xa4step")
    if has("duplicate"):
        send(kind, seq, rows=data)
    data = {
        "short": data[:-1],
        "long": data + b"hint",
        "large": bytes(2**21),
        "nan": struct.pack("<f", float("nan")) + data[4:],
        "nan-list": [float("nan")] * len(rows),
    }.get(flaw if active else None, data)
    extra = {"hint": [0.5, 0.25]} if has("extra-field") else {}
    send(kind, seq, rows=bytes(2**28 + 1) if has("huge") else data, **extra)


def rows_of(request, size):
    """The lane, step, open or evaluating, and whether it ended, of each row."""
    for start in range(0, len(request["rows"]), size):
        lane, _, step, terminated, truncated, _, flag = struct.unpack_from(
            "<Iii4B", request["rows"], start
        )
        yield lane, step, flag, terminated or truncated, request["rows"][start : start + size]


def choice(lane, step):
    if has("out-of-range"):
        return 7
    if has("unseeded"):
        return random.randrange(3)
    return (step + (lane if has("mixes-lanes") else lanes[lane]["seed"]) + evaluated) % 3


def advice(lane, step, is_open, ended, row):
    (remaining,) = struct.unpack_from("<q", row, 32)
    if is_open or (has("overspends") and not remaining) or (has("intrudes") and remaining):
        action = choice(lane, step)
        return action, (action + 1) % 3 if has("pairs") else action if has("twins") else -1
    return -1, -1


if has("absent"):
    time.sleep(1000)
if flaw == "spawns":  # a daemon: it leaves our process group, and its parent ends at once
    subprocess.run(["sh", "-c", "sleep 1000 & echo $! > grandchild"], start_new_session=True)

socket = zmq.Context().socket(zmq.DEALER)
socket.connect(os.environ["TUTELAGE_ENDPOINT"])
hello = {"version": 1, "role": role, "max_lanes": 1 if from_session else None}
if has("version"):
    hello |= {"version": 3, "novelty": True}
if has("ignores-mask"):  # on Taxi
    hello["version"] = 2
state_and_mask = 14 if has("ignores-mask") else 16  # bytes
if has("role"):
    hello["role"] = "student" if role == "teacher" else "teacher"
send("hello", 0, **hello)

while (request := msgpack.unpackb(socket.recv()))["type"] not in ("stop", "error"):
    kind, seq = request["type"], request["seq"]
    if kind == "begin":
        lanes, deadline, first_seq, evaluated = (
            request["brief"]["lanes"],
            request["deadline"],
            seq + 1,
            0,
        )
        active = active or lanes[0]["session"] == int(from_session[0])
        watches = [True] * (len(lanes) + has("join"))
        send("join", seq, watches=watches, announcements=has("listens"))
    elif kind == "consult":
        reply("advise", seq, [advice(*row) for row in rows_of(request, 40 + state_and_mask)])
    elif kind == "observe":
        seen = list(rows_of(request, 24 + state_and_mask))
        evaluated += has("learns-in-evaluation") and any(row[2] for row in seen)
        intended = [choice(*row[:2]) for row in seen]
        if request["announce"]:
            reply("announce", seq, [(action, has("asks")) for action in intended])
        else:
            reply("step", seq, [(action,) for action in intended])
    elif kind == "advise":
        told = [action for action, _ in struct.iter_unpack("<ii", request["rows"])]
        pairs = zip(intended, told, strict=True)
        reply("step", seq, [(own if t < 0 or has("disobeys") else t,) for own, t in pairs])
    else:
        send("kept", seq)

if has("lingers"):
    time.sleep(1000)
