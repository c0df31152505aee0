"""Plays Gymnasium environments as people write them. Their settings are in `tasks/gym.py`.

A `recipe` makes one, a `player` holds those of one session, and `lanes` steps a batch of players.
Before any of that, `survey` tries the environment in a process of its own, and its `findings` say
how to play it.
"""
