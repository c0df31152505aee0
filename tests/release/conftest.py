"""The longest test starts first, so that the others run beside it and not before it."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.name != "test_the_sarsa_teacher_learns_to_teach")
