"""`tutelage teach`: a person as the teacher.

`study` runs one session after another. `lesson` decides what each press means, and `server` joins
it to the page and to the teacher's process.
"""
