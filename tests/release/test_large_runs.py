"""Runs that are too large for every change."""

from worlds import play_on


def test_wide_states_overflow_no_message(tmp_path):
    """Each session's ledger is larger than a message."""
    keys = {
        "sessions": 1,
        "episodes": 130,
        "budget": 130_000,
        "evaluate_every": 0,
        "student": "random",
    }
    assert play_on(tmp_path, "Long", "climb", **keys).summary["advice"].item() == 130_000
