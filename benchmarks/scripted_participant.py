"""A script that sees only the teaching page, reacts 300 ms late, and errs once in ten.

python benchmarks/scripted_participant.py [SESSIONS]
"""

import random
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from tutelage.orchestrator import load

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))
from teaching import chromium, open_page, teaching, wait_for

LATE, TEACHES_FOR = 0.3, 90  # seconds
VALLEY = 185  # pixels from the left
WHAT_IS_SEEN = """() => {
    const picture = document.querySelector("#picture"), canvas = new OffscreenCanvas(480, 280);
    const pen = canvas.getContext("2d");
    pen.drawImage(picture, 0, 0);
    const { data } = pen.getImageData(0, 0, 480, 280);
    let sum = 0, count = 0;
    for (let i = 0; i < data.length; i += 4) {
        if (data[i] < 20 && data[i + 2] > 160) { sum += (i / 4) % 480; count++; }
    }
    const text = (id) => document.getElementById(id).textContent;
    return [sum / count, ...["intention", "place", "left"].map(text)];
}"""


def teach(page, chance):
    """It wants the car pushed the way that it is moving, and turns a little early on a slope."""
    seen, due, quiet_until, began = deque(maxlen=3), None, 0.0, time.monotonic()
    while (now := time.monotonic()) < began + TEACHES_FOR:
        if due and now >= due[0]:
            page.keyboard.press(due[1])
            due, quiet_until = None, now + LATE
        x, intention, place, left = page.evaluate(WHAT_IS_SEEN)
        if left.startswith("0 "):
            return
        if place.endswith("step 0"):
            seen.clear()
        if not seen or seen[-1][0] != place:
            seen.append((place, x))
        heading = seen[-1][1] - seen[0][1] - 0.03 * (x - VALLEY)
        wanted = "right" if heading > 0 else "left"
        wrong = intention.startswith("About") and not intention.endswith(wanted)
        if wrong and abs(heading) > 1.5 and not due and now > quiet_until:
            others = [key for key in ("left", "down", "right") if key != wanted]
            key = chance.choice(others) if chance.random() < 0.1 else wanted
            due = now + LATE, f"Arrow{key.title()}"
        time.sleep(0.03)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        teaching(folder) as process,
    ):
        page = open_page(browser, process)
        for participant in range(int(sys.argv[1]) if sys.argv[1:] else 3):
            if participant:
                page.click("#next")
                wait_for(page, "ready")
            page.keyboard.press("Enter")
            wait_for(page, "teaching")
            teach(page, random.Random(participant))
            page.click("#finish")
            wait_for(page, "over")
        sessions = load(Path(folder, "out")).sessions.filter(teacher="person")
    print(sessions.select("unaided_steps", "advice"), "\nThe target is at most 140 steps.")
