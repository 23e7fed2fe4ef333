import shutil

import pytest

from faults import callback
from runs import curve, identical, kinds
from vintagelm.analysis.trace_history import History
from vintagelm.errors import UserError
from vintagelm.training.recovery import Rollbacks

WSD = ("optim.schedule=wsd", "optim.decay_share=0.5", "snapshots.early=false", "callbacks.dynamics=null")


def speeds(run):
    """These depend on the clock, so equal ones were copied and not trained again."""
    return [row["tokens_per_s"] for row in run.metrics()]


def test_an_extension_and_a_cool_down_equal_separate_runs(lab):
    dropping = (*WSD, "model.dropout=0.1", "checkpoint.keep=10")
    short = lab.train(*dropping, "train.steps=16", name="short")
    long = lab.train(*dropping, "train.steps=50", name="long")

    extended = lab.train(*dropping, "train.steps=50", f"branch_from={short.path}", name="extended")
    assert identical(extended, long)
    assert speeds(extended)[:8] == speeds(short)[:8]
    assert [(event["kind"], event["step"]) for event in extended.events()] == [("branch", 8)]

    cooled = lab.train(*dropping, "train.steps=16", f"branch_from={long.path}", name="cooled")
    assert identical(cooled, short)
    assert speeds(cooled)[:7] == speeds(long)[:7]

    shutil.rmtree(long.path)  # a branch needs nothing more of its parent
    again = lab.train(*dropping, "train.steps=50", f"branch_from={cooled.path}", name="again")
    assert identical(again, extended)


@pytest.mark.parametrize(("bad_step", "start"), [(18, 20), (23, None)])
def test_a_branch_inherits_only_the_rollbacks_that_it_would_have_had(lab, bad_step, start):
    """Both rollbacks reach into the shared steps. The second is decided after the runs have parted."""
    fault = callback("NaNGradient", first=bad_step, last=bad_step + 2)
    parent = lab.train(*WSD, fault, "train.steps=40", "checkpoint.every=100", name="parent")
    assert Rollbacks.of(parent).entries[0].step < 20
    settings = (*WSD, fault, "train.steps=44")
    branched = lab.train(*settings, f"branch_from={parent.path}", name="branched")
    assert branched.read("branch").get("step") == start
    assert curve(branched) == curve(lab.train(*settings))
    assert kinds(branched).count("rollback") == 1


def test_a_branch_that_would_not_equal_a_separate_run_is_refused(lab):
    parent = lab.train(*WSD, "train.steps=40", "checkpoint.every=100", name="parent")
    for override, message in {
        "seed=1": "seed was 0 and is now 1",
        "train.steps=20": "part after step 10.*train.steps=40 from step 20",
        f"branch_from={lab.folder}": "not a run directory",
    }.items():
        with pytest.raises(UserError, match=message):
            lab.train(*WSD, f"branch_from={parent.path}", override)
    cosine = lab.train("optim=adamw", "train.steps=1", name="cosine")
    with pytest.raises(UserError, match="cosine"):
        lab.train("optim=adamw", f"branch_from={cosine.path}")
    assert not lab.run().started()


def test_unique_tokens_from_everywhere_are_one_sample_repeated_and_can_be_traced(lab):
    settings = "train.unique_tokens=960", "train.unique_from=everywhere", "train.epochs=3"
    job = lab.job(*settings)
    assert job.steps == 3 * 960 // (6 * 32)
    [stream], starts = job.order.streams, [job.order.window(position)[1] for position in range(90)]
    assert sorted(starts) == sorted([*set(starts)] * 3)
    assert max(starts) - min(starts) > len(stream) / 2
    lab.train(*settings)
    unread = next(start for start in range(0, 9600, 32) if start not in starts)
    read, missed = History(job).sightings(stream, [(start + 5, start + 9) for start in (starts[0], unread)])
    assert read["steps"] == [1 + place // 6 for place, start in enumerate(starts) if start == starts[0]]
    assert missed["steps"] == []


def test_unique_tokens_are_the_start_of_the_text_and_nothing_else(lab):
    job = lab.job("train.unique_tokens=960", "train.epochs=3")
    assert job.steps == 3 * 960 // (6 * 32)
    whole = lab.job().order.streams[0]
    windows = [job.order.window(position) for position in range(90)]
    assert sorted(start for _, start in windows) == sorted([*range(0, 960, 32)] * 3)
    assert all((stream.read(start, 33) == whole.read(start, 33)).all() for stream, start in windows)
    assert len(job.shards.streams("validation")[0]) == len(lab.job().shards.streams("validation")[0])
