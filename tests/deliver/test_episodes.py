"""When trouble begins and ends, from verdicts alone."""

import pytest
from deliver.world import KINDS, START, hour, runs_of, verdicts_of
from hypothesis import given, settings
from hypothesis import strategies as st

from pipegauge._incidents.tracking import advance


def spans(histories):
    def number(at):
        return at and (at - START).total_seconds() // 3600

    found = advance(verdicts_of(histories), {}, {}, hour(99))
    return [(one.pipeline, number(one.opened_at), number(one.ended_at), one.resolution) for one in found]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("....", []),
        (".rFMd.r", [(1, 5, "recovered"), (6, None, None)]),
        (".F~", [(1, None, None)]),
        (".r????", [(1, None, None)]),  # learning cannot say that the count is right again
        (".r??.", [(1, 4, "recovered")]),
        (".F?", [(1, 2, "recovered")]),  # but it can say that a run came, succeeded, and was not empty
        (".M?", [(1, 2, "recovered")]),
        (".0?", [(1, 2, "recovered")]),
        (".rF?", [(1, None, None)]),
        (".r--", [(1, None, None)]),
        (".r---", [(1, 4, "unmeasured")]),
        (".rrrN", [(1, 4, "new_level")]),
        ("./.", [(1, 2, "reported")]),
    ],
)
def test_an_incident_lasts_until_a_run_vouches_for_all_that_was_wrong(history, expected):
    assert [span[1:] for span in spans({"orders": history})] == expected


@pytest.mark.parametrize(("history", "end"), [("M.", None), ("M..", 2), ("M.M.", 3), ("F.", 1), ("r.", 1)])
def test_a_backfill_makes_good_anything_but_a_missed_slot(history, end):
    backfills = runs_of({"orders": " ."})
    (incident,) = advance(verdicts_of({"orders": history}), {}, {}, hour(9), backfills)
    assert incident.ended_at == (end and hour(end))


@pytest.mark.parametrize(
    ("history", "severity", "checks"),
    [
        ("/", "info", ["rows"]),
        ("rd", "warning", ["duration", "rows"]),
        ("S", "warning", ["schedule"]),
        ("0", "critical", ["rows"]),
        ("Fr", "critical", ["status", "rows"]),
        ("MM", "critical", ["schedule"]),
    ],
)
def test_an_incident_is_as_severe_as_its_worst_anomaly(history, severity, checks):
    (incident,) = advance(verdicts_of({"orders": history}), {}, {}, hour(9))
    assert (incident.severity, [one.check for one in incident.evidence]) == (severity, checks)


def walked(history):
    """The same rules, one run at a time."""
    found, opened, doubts = [], None, {}
    for number, kind in enumerate(history):
        verdicts = {one["check"]: one for one in KINDS[kind]}
        bad = [one for one in verdicts.values() if one["verdict"] == "anomalous"]
        succeeded = kind not in "~ " and not bad
        for check, (needs_normal, unmeasured) in list(doubts.items()):
            own = verdicts.get(check)
            doubts[check] = needs_normal, 0 if own else unmeasured + succeeded
            vouched = own and (
                own["verdict"] == "normal" or (own["verdict"] == "learning" and not needs_normal)
            )
            if vouched or doubts[check][1] == 3:
                del doubts[check]
        for one in bad:
            if one["check"] in ("rows", "duration"):
                doubts[one["check"]] = one["observed"] != 0 or doubts.get(one["check"], (False,))[0], 0
        if bad and opened is None:
            opened = number
        elif succeeded and not doubts and opened is not None:
            found, opened = [*found, (opened, number)], None
    return found + [(opened, None)] * (opened is not None)


@settings(max_examples=12)
@given(st.lists(st.text(list(KINDS), max_size=14), min_size=8, max_size=8))
def test_many_pipelines_at_once_agree_with_a_walk_through_each(histories):
    named = {f"p{number}": history for number, history in enumerate(histories)}
    expected = [(name, *span) for name, history in named.items() for span in walked(history)]
    assert [span[:3] for span in spans(named)] == expected
