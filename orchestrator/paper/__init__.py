"""The figures and claims of Zimmer, Viappiani and Weng (2014), reproduced."""
