from tutelage.agents.own import run_teacher


def teach(question):
    if question.step % 50:
        return None
    question.session.log(position=question.state[0])
    return question.best


run_teacher(teach)
