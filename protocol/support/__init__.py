"""Plumbing that agents and tasks share: compiling, random streams, settings and users' code."""
