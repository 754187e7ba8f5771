import pytest
from toys.till import till_fixture  # noqa: F401


@pytest.mark.parametrize("calls", ['{"quick sqlite": 50}', '{"quick": 0}', '{"quick": "many"}'])
def test_a_mistyped_number_of_calls_is_refused(till, calls):
    till.suite(("    faults=", f"    calls={calls},\n    faults="))
    ran = till("run")
    assert ran.code == 2 and '{"quick": 2000}' in ran.text
