"""What comes before the reported sessions: experts, tuned settings and trained teachers.

All of it is played on seeds that the results do not use, made once, and kept in the run's folder.
"""
