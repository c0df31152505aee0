"""The neural student: double DQN with n-step returns, many sessions side by side.

`student` is the algorithm, `losses` has its equations, and `actor` does what happens at every step.
It learns from a `replay`, with one of `networks` for each session. `imitation` fits policies to the
advice, and `asking` holds the published ways of asking for it. `settings` builds them all.
"""
