from tutelage.agents.own import run_teacher

run_teacher(lambda question: question.best if question.session.rng.random() < 0.1 else None)
