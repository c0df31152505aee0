"""`tutelage teach`, in real Chromium."""

import http.client
import os
import signal
import subprocess
import time
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from support import TUTELAGE, alive, tutelage, wait_until, write_experiment
from teaching import (
    chromium,
    contradict,
    open_page,
    place_on,
    start_paused,
    teaching,
    wait_for,
    wait_until_paused,
)

from tutelage.orchestrator import load, watch

SHORT = "--set", "episodes=8", "--set", "task.step_cap=150"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def finish(page):
    page.click("#finish")
    wait_for(page, "over")
    assert not page.problems


def taught(folder, table="ledger"):
    return getattr(load(folder / "out"), table).filter(teacher="person")


def test_two_participants_teach_by_keyboard_and_spend_only_what_they_mean(browser, tmp_path):
    with teaching(tmp_path, *SHORT, "--set", "teacher.speed=1") as process:
        page = open_page(browser, process)
        assert page.text_content("#instructions").count(".") == 2
        start_paused(page, label := "=1+1 <b>Ann</b>")
        left, first = page.locator("#left"), place_on(page)

        assert first == (0, 0)
        expect(page.locator("#intention")).to_have_text("About to choose: left")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#notice")).to_contain_text("anyway. Nothing was spent")
        expect(page.locator("#place")).to_contain_text(f"step {first[1] + 1}")
        for _ in range(10):  # a held key repeats
            page.keyboard.down("ArrowRight")
            time.sleep(0.03)
        page.keyboard.up("ArrowRight")
        expect(left).to_have_text("19 of 20")
        expect(page.locator("#latest")).to_contain_text(
            f"right in place of coast, at step {first[1] + 1}"
        )
        assert place_on(page) == (0, first[1] + 2)

        page.evaluate("send('advise', {action: 1, view: state.view - 1})")
        expect(page.locator("#notice")).to_contain_text("That moment had passed")
        page.keyboard.press(".")
        expect(page.locator("#place")).to_contain_text(f"step {first[1] + 3}")
        page.keyboard.press("+")
        expect(page.locator("#speed")).to_have_text("2 steps/s")
        page.locator("#actions button").nth(1).focus()
        page.keyboard.press("Space")  # plays, and does not press the button
        expect(page.locator("#banner")).to_be_hidden()
        page.keyboard.press("p")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#place")).to_have_text("Episode 6, step 0")
        wait_until_paused(page)
        expect(left).to_have_text("19 of 20")
        for line, points in (("advised", 5), ("unadvised", 8)):
            assert len(page.get_attribute(f"#curve .{line}", "points").split()) == points

        finish(page)
        names = page.locator("#over tbody td:first-child").all_text_contents()
        assert names == [f"You (participant {label})", "The built-in teacher “regret”", "No advice"]
        with page.expect_popup() as report:
            page.click("#report")
        expect(report.value.locator("h2").first).to_have_text("What was found")

        page.bring_to_front()
        page.click("#next")
        wait_for(page, "ready")
        start_paused(page)
        expect(left).to_have_text("20 of 20")
        second = contradict(page)
        finish(page)
        page.click("#quit")
        assert process.wait(30) == 0

    ledger = taught(tmp_path)
    columns = "session", "participant", "episode", "step"
    assert ledger.select(columns).rows() == [(0, label, 0, first[1] + 1), (1, "2", *second)]
    assert ledger["reaction_time"].is_between(0, 60, closed="none").all()
    assert watch(tmp_path / "out", teacher="person", session=1).stat().st_size


def test_no_tab_interruption_or_crash_loses_advice_or_spends_it_twice(browser, tmp_path):
    arguments, places = (*SHORT, "--set", "deadline=2"), []
    with teaching(tmp_path, *arguments) as process:
        page = open_page(browser, process)
        start_paused(page)
        places.append(contradict(page))
        time.sleep(4)  # well past the deadline
        page.reload()
        expect(page.locator("#left")).to_have_text("19 of 20")

        other = open_page(browser, process, "teaching")
        expect(page.locator("#away")).to_contain_text("another tab")
        for key in ("ArrowLeft", "ArrowDown"):
            page.keyboard.press(key)
        places.append(contradict(other))
        expect(other.locator("#left")).to_have_text("18 of 20")
        other.keyboard.press("Space")
        expect(other.locator("#banner")).to_be_hidden()
        other.close()
        page.click("#return")
        wait_for(page, "teaching")
        wait_until_paused(page)
        page.keyboard.press("p")
        expect(page.locator("#place")).to_have_text("Episode 6, step 0")
        places.append(contradict(page))
    assert process.returncode == 130
    expect(page.locator("#away")).to_contain_text("Nothing is lost")

    with teaching(tmp_path, *arguments) as process:
        page = open_page(browser, process, "teaching")
        assert (place_on(page), page.text_content("#left")) == ((5, 1), "17 of 20")
        assert len(page.get_attribute("#curve .advised", "points").split()) == 5
        places.append(contradict(page))
        roles = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: not any(map(alive, roles)), 20)
    with (tmp_path / "out/teaching.jsonl").open("a") as journal:
        journal.write('{"type":"pie')

    with teaching(tmp_path, *arguments) as process:
        page = open_page(browser, process, "teaching")
        assert page.text_content("#left") == "16 of 20"
        finish(page)
    assert taught(tmp_path).select("episode", "step").rows() == places
    with teaching(tmp_path, *arguments) as process:
        open_page(browser, process, "over")
    assert process.returncode == 130
    changed = tutelage("teach", *arguments, "--set", "budget=5", "--out", "out", cwd=tmp_path)
    assert changed.returncode == 2


def test_only_the_printed_address_opens_the_page(tmp_path):
    with teaching(tmp_path, *SHORT) as process:
        url = urlsplit(process.address)
        listening = [
            c.laddr for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"
        ]
        assert listening == [("127.0.0.1", url.port)]

        def status(path, **headers):
            connection = http.client.HTTPConnection(url.netloc, timeout=30)
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

        assert status(f"/?{url.query}") == 200
        for path in ("/", "/socket", "/report"):
            assert (
                status(path) == status(f"{path}?token=wrong") == status(f"{path}?token=%ff") == 403
            )
            assert status(f"{path}?{url.query}", Host=f"example.org:{url.port}") == 403
            assert status(f"{path}?{url.query}", Origin="http://example.org") == 403


def test_a_student_that_asks_stops_the_page_and_it_fits_a_phone(browser, tmp_path):
    student = {"kind": "sarsa", "ask": "uncertain"}
    teacher = {"kind": "person", "actions": ["<i>back</i>", "wait", "on"]}
    file = write_experiment(
        tmp_path / "e.toml", episodes=2, budget=3, student=student, teacher=teacher
    )
    with teaching(tmp_path, file) as process:
        page = open_page(browser, process, viewport={"width": 360, "height": 700})
        page.keyboard.press("Enter")
        expect(page.locator("#banner")).to_contain_text("look equally good")
        time.sleep(0.5)
        assert place_on(page) == (0, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("#actions button").first).to_contain_text("<i>back</i>")
        page.keyboard.press("1")  # agreeing is an answer too
        expect(page.locator("#left")).to_have_text("2 of 3")
        finish(page)
    assert taught(tmp_path)["reaction_time"].item() > 0.5


@pytest.mark.parametrize(
    "keys",
    [
        {"task": "flyer", "student": "critic-critic", "episodes": 2},
        {"task": "gym:CartPole-v1", "student": "dqn", "steps": 300, "expert": "none"},
        {"task": "gym:counter:Counter-v0", "episodes": 2, "expert": "none"},
    ],
    ids=["critic-critic", "neural", "unrendered"],
)
def test_any_student_on_any_task(keys, browser, tmp_path):
    (tmp_path / "counter.py").write_text(COUNTER)
    file = write_experiment(
        tmp_path / "e.toml", budget=2, teacher={"kind": "person", "speed": 1}, **keys
    )
    with teaching(tmp_path, file) as process:
        page = open_page(browser, process)
        start_paused(page)
        place = contradict(page)
        if "counter" in keys["task"]:
            expect(page.locator("#numbers dd")).to_have_text(str(place[1] + 1))
        else:
            assert page.evaluate("document.querySelector('#picture').naturalWidth") > 100
        finish(page)
    assert taught(tmp_path).select("episode", "step").rows() == [place]


COUNTER = """
import gymnasium

class Counter(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(100), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return self.count, float(action), self.count == 99, False, {}

gymnasium.register("Counter-v0", "counter:Counter")
"""


def test_the_browser_is_opened_and_is_left_open(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(
        '#!/bin/sh\necho "$$ $1" > opened.draft; mv opened.draft opened; exec sleep 100\n'
    )
    browser.chmod(0o755)
    variables = os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen([*TUTELAGE, "teach"], cwd=tmp_path, env=variables) as process:
        try:
            wait_until((tmp_path / "opened").exists)
        finally:
            process.terminate()
    number, address = (tmp_path / "opened").read_text().split()
    assert address.startswith("http://127.0.0.1:")
    opened = psutil.Process(int(number))
    assert alive(opened)
    opened.kill()


def test_tutelage_run_sends_a_person_to_the_page(tmp_path):
    ended = tutelage("run", write_experiment(tmp_path / "e.toml", teacher="person"), cwd=tmp_path)
    assert (ended.returncode, "tutelage teach" in ended.stderr) == (2, True)
