"""An image stands for a real kill only as long as the two are seen to agree."""

from toys.till import till_fixture  # noqa: F401

from aftercrash.execute import bench

REMEMBERS = (
    "    def sell(self, item):\n        import till\n",
    "    def sell(self, item):\n        import till\n\n"
    "        if item in vars(self).setdefault('sold', set()):\n"
    "            return {'ok': True}\n        self.sold.add(item)\n",
)
GENEROUS_MODEL = (
    '            yield Outcome(state | {item}, {"ok": True}, SALE)',
    '            yield Outcome(state | {item}, {"ok": True}, SALE)\n'
    '            yield Outcome(state, {"ok": True}, SALE)',
)
SELLS_ONLY = (', Action("refund", "b", item="tea")', "")


def test_an_image_and_a_kill_that_both_conform_and_end_apart_are_an_error(till):
    """The model lets a sale be dropped, so only the comparison can tell that a warm process drops it."""
    till.suite(REMEMBERS, GENEROUS_MODEL, SELLS_ONLY)
    # One image of each unit is checked, and only those from before the sale can differ.
    runs = (till("run", "--seed", str(seed)) for seed in range(1, 9))
    ran = next(each for each in runs if each.code == 2)
    assert "an image and a real kill disagree" in ran.text and bench.KEEPS_ADVICE in ran.text


def test_a_failure_that_needs_a_warm_process_is_blamed_on_keeps(till):
    till.suite(REMEMBERS, SELLS_ONLY)
    ran = till("run")
    assert ran.code == 2 and bench.KEEPS_ADVICE in ran.text
