from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.lm.tree.splitting import Row, split

RUNS = st.lists(st.tuples(st.integers(0, 1), st.sampled_from([3, 40])), min_size=1, max_size=5)


def passes(subtrees, above=0):
    for subtree in subtrees:
        assert subtree.start == above
        yield subtree
        yield from passes(subtree.below, subtree.stop)


def nodes(subtree):
    rows = [row.steps[: subtree.stop] for row in subtree.rows]
    return {tuple(steps[: depth + 1]) for steps in rows for depth in range(subtree.start, len(steps))}


@given(st.lists(RUNS, min_size=1, max_size=6), st.integers(1, 300))
def test_each_token_is_in_one_pass_and_each_pass_fits(rollouts, most):
    rows = [
        Row([(token, token) for token, times in runs for _ in range(times)], index, 1)
        for index, runs in enumerate(rollouts)
    ]
    covered, longest = Counter(), max(len(row.steps) for row in rows)
    for subtree in passes(split(rows, most)):
        assert subtree.start + len(nodes(subtree)) <= (most if longest <= most else longest + most // 2)
        depths = {len(node) for node in nodes(subtree)}
        assert len(nodes(subtree)) <= max(most, len(depths))  # only a single path needs no mask
        for row in subtree.rows:
            covered.update((row.index, at) for at in range(len(row.steps))[subtree.start : subtree.stop])
    assert covered == Counter((row.index, at) for row in rows for at in range(len(row.steps)))


def test_a_prompt_is_computed_once_however_small_the_budget():
    rows = [Row([(0, 0)] * 500 + [(index, index)] * 50, index, 500) for index in range(1, 33)]
    assert sum(len(nodes(subtree)) for subtree in passes(split(rows, 1))) == 500 + 32 * 50


def test_a_long_prompt_is_a_trunk_and_its_short_branches_share_a_pass():
    rows = [Row([(0, 0)] * 4000 + [(index, index)] * 100, index, 4000) for index in range(1, 9)]
    assert [(each.start, each.stop) for each in passes(split(rows, 2048))] == [(0, 4000), (4000, None)]
