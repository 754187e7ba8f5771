from toys.till import TORN, TORN_REFUND, WHOLE, till_fixture  # noqa: F401


def test_only_the_same_finding_on_another_backend_is_drawn_without_its_steps(till):
    till.suite(("    faults=", '    backends=["file", "sqlite"],\n    faults='))
    text = till("run", "--target", till.copy("a", TORN, TORN_REFUND)).text
    assert text.count(f"{WHOLE}\n") == 4 and text.count("⚡") == 2
    assert "refund(item=tea)  ⚡" in text
