from toys.till import till_fixture  # noqa: F401


def test_a_mistyped_effort_is_refused(till):
    till.suite(('effort={"quick"', 'effort={"quick sqllite"'))
    ran = till("run")
    assert ran.code == 2 and "'quick sqllite'" in ran.text and '"quick sqlite"' in ran.text
