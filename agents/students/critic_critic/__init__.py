"""The critic-critic student of Montagne, Delepoulle and Preux.

`student` is their Algorithm 1. It joins a `coarse` critic, which learns values from the episodes
in `memory`, and a `fine` one, which learns how far to trust them. `settings` builds all four.
"""
