"""Plays the sessions that a run reports: those that its folder does not hold yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..protocol.compiled import Array
from .course import Course, Pairing, Slot, Transport
from .engines.classroom import Outcome
from .preparation.staffing import staff
from .preparation.workshop import Workshop
from .results import pieces
from .results.resuming import REMEDY, Mismatch

Samples = dict[int, list[bytes]]
"""By tag: the records of one session of that condition, in each table."""


@dataclass
class Teaching:
    shop: Workshop
    tags: list[int]  # for each condition
    transport: Transport
    lanes: int | None

    @cached_property
    def stored(self) -> Array:
        """[condition, session]"""
        stock = pieces.take_stock(self.shop.folder, self.tags, self.shop.experiment.keys.sessions)
        for path in stock.damaged:
            self.shop.progress.say(f"{path} is damaged, so its sessions are played again")
            path.unlink()
        return stock.finished

    def play_missing(self, staffed: list[list[Pairing]]) -> None:
        shop, stored, episodes = self.shop, self.stored, self.shop.experiment.keys.episodes
        if stored.any():
            shop.progress.say(f"{stored.sum():,} of {stored.size:,} sessions were stored already.")
        shop.progress.begin("Teaching", stored.size * episodes, stored.sum() * episodes)
        with pieces.saving(shop.folder) as save:
            shop.engine.play_and_reduce(
                self._course(),
                list(_slots(staffed, self.tags, ~stored)),
                pieces.make_piece,
                lambda _, piece: save(piece),
                self.transport,
                self.lanes,
            )

    def spot_check(self) -> None:
        """Play one stored session of each condition again. This notices what no digest can, such
        as a network's weights that were trained anew."""
        chosen = self.stored & (self.stored.cumsum(axis=1) == 1)
        if not chosen.any():
            return
        shop, begun = self.shop, np.flatnonzero(chosen.any(axis=1))
        staffed = staff(shop, [shop.experiment.conditions[number] for number in begun])
        slots = list(_slots(staffed, [self.tags[number] for number in begun], chosen[begun]))

        earlier, now = self._read(chosen), self._play_again(slots)
        if all(now[tag] == earlier[tag] for tag in earlier):
            return
        once_more = self._play_again([slot for slot in slots if now[slot.tag] != earlier[slot.tag]])
        for tag, played in once_more.items():
            label = shop.experiment.conditions[self.tags.index(tag)].label
            if played == now[tag]:
                raise Mismatch(
                    f"a session of {label} no longer plays as it did in {shop.folder}, so some "
                    f"code or data has changed: {REMEDY}"
                )
            shop.progress.say(f"{label} does not repeat from its seed, so it cannot be checked.")

    def _course(self) -> Course:
        keys = self.shop.experiment.keys
        return self.shop.course(
            "results",
            evaluate_every=keys.evaluate_every,
            evaluation_episodes=keys.evaluation_episodes,
        )

    def _play_again(self, slots: list[Slot]) -> Samples:
        course, samples = self._course(), dict[int, list[bytes]]()

        def take(lanes: list[Slot], outcome: Outcome) -> None:
            tables = [getattr(outcome.whole(), table) for table in pieces.TABLES]
            for lane, slot in enumerate(lanes):
                if slot.tag not in samples:  # or it is a later member of a class
                    samples[slot.tag] = [_content(own[own["lane"] == lane]) for own in tables]

        self.shop.progress.begin("Checking stored sessions", len(slots) * course.episodes)
        self.shop.engine.play(course, slots, take, self.transport, self.lanes)
        return samples

    def _read(self, chosen: Array) -> Samples:
        samples: Samples = {}
        for place, table in enumerate(pieces.TABLES):
            stored = pieces.read_table(self.shop.folder, table, self.tags, chosen.shape[1])
            for records, conditions, sessions, firsts, counts in stored:
                for i in np.flatnonzero(chosen[conditions, sessions]):
                    own = samples.setdefault(self.tags[conditions[i]], [b""] * len(pieces.TABLES))
                    own[place] = _content(records[firsts[i] : firsts[i] + counts[i]])
        return samples


def _slots(staffed: list[list[Pairing]], tags: list[int], wanted: Array) -> Iterator[Slot]:
    """Sessions, or their classes, use a teacher's trainings in turn."""
    for pairings, tag, sessions in zip(staffed, tags, wanted, strict=True):
        size = pairings[0].class_size
        for number in np.flatnonzero(sessions[::size]).tolist():
            yield Slot(pairings[number % len(pairings)], number * size, tag)


def _content(records: Array) -> bytes:
    """Whichever lane they were played in."""
    records = records.copy()
    records["lane"] = 0
    return records.tobytes()
