"""The time from a key press on the page of `tutelage teach` to its effect on screen.

python benchmarks/key_press.py
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))
from teaching import chromium, open_page, teaching, wait_for

PRESSES = 80
# From the key's event until a frame has been painted with the next picture and less advice left.
TIMER = """() => {
    window.delays = [];
    const shown = document.querySelector("#left");
    let pressed, left = shown.textContent;
    addEventListener("keydown", (event) => pressed = event.timeStamp, true);
    new MutationObserver(() => {
        if (left === (left = shown.textContent)) return;
        requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - pressed)));
    }).observe(shown, { childList: true });
}"""

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        teaching(folder, "--set", f"budget={PRESSES}") as process,
    ):
        page = open_page(browser, process)
        page.keyboard.press("Enter")
        wait_for(page, "teaching")
        page.evaluate(TIMER)
        for press in range(PRESSES):
            page.keyboard.press(("ArrowLeft", "ArrowRight", "ArrowDown")[press % 3])
            time.sleep(0.23)
        delays = page.evaluate("delays")
    median, *_, worst = statistics.quantiles(delays, n=20)[9:]
    print(f"{len(delays)} presses: median {median:.0f} ms (target 100), p95 {worst:.0f} ms")
