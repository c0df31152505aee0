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
        shop, course = self.shop, self._course()
        begun = np.flatnonzero(chosen.any(axis=1))
        staffed = staff(shop, [shop.experiment.conditions[number] for number in begun])
        slots = list(_slots(staffed, [self.tags[number] for number in begun], chosen[begun]))
        earlier = {table: dict(self._read(table, chosen)) for table in pieces.TABLES}

        def compare(lanes: list[Slot], outcome: Outcome) -> None:
            for table in pieces.TABLES:
                records = getattr(outcome.whole(), table)
                for lane, (_, session, tag) in enumerate(lanes):
                    now = _content(records[records["lane"] == lane])
                    if earlier[table].get((tag, session), now) != now:
                        label = shop.experiment.conditions[self.tags.index(tag)].label
                        raise Mismatch(
                            f"session {session} of {label} no longer plays as it did in "
                            f"{shop.folder}, so some code or data has changed: {REMEDY}"
                        )

        shop.progress.begin("Checking stored sessions", int(chosen.sum()) * course.episodes)
        shop.engine.play(course, slots, compare, self.transport, self.lanes)

    def _course(self) -> Course:
        keys = self.shop.experiment.keys
        return self.shop.course(
            "results",
            evaluate_every=keys.evaluate_every,
            evaluation_episodes=keys.evaluation_episodes,
        )

    def _read(self, table: str, chosen: Array) -> Iterator[tuple[tuple[int, int], bytes]]:
        stored = pieces.read_table(self.shop.folder, table, self.tags, chosen.shape[1])
        for records, conditions, sessions, firsts, counts in stored:
            for i in np.flatnonzero(chosen[conditions, sessions]):
                own = records[firsts[i] : firsts[i] + counts[i]]
                yield (self.tags[conditions[i]], int(sessions[i])), _content(own)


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
