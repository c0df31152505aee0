"""A teacher that corrects mistakes, and grows choosier as its budget shrinks.

tutelage check teacher -- python teacher.py
tutelage run own-teacher.toml
"""

from tutelage.agents.own import run_teacher


def advise(question):
    """Return an action to advise it, or None to stay silent."""
    session = question.session
    spent = 1 - question.remaining / session.budget
    threshold = session.options.get("threshold", 0.3) * (1 + spent)
    if question.announced != question.best and question.importance > threshold:
        return question.best
    return None


run_teacher(advise, announcements=True)
