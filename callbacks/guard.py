"""Reads the curve as it grows, reports what it finds, and rolls back or stops a run that will not recover."""

from vintagelm.analysis.diagnosis import Curve, Finding, observe
from vintagelm.training.callback import StepCallback
from vintagelm.training.module import LanguageModel
from vintagelm.training.recovery import commit

NAMED_DOCUMENTS = 5  # in the message; the event lists all


class Guard(StepCallback):
    """Every rank sees the same numbers and so comes to the same findings, with no further communication."""

    def on_start(self, model: LanguageModel) -> None:
        self.curve = Curve(model.job.expectations(model.rollbacks))
        for row in model.history:
            observe(self.curve, row)

    def on_step_end(self, model: LanguageModel) -> None:
        findings = observe(self.curve, model.row)
        if model.is_first:
            for finding in findings:
                self._report(model, finding)
        if fatal := next((finding for finding in findings if finding.action != "report"), None):
            self._act(model, fatal)

    def _report(self, model: LanguageModel, finding: Finding) -> None:
        message, details = finding.message, {}
        if finding.kind in ("spike", "lasting_spike", "non_finite"):
            documents = model.job.documents(finding.onset, model.rollbacks)
            names = [f"{row['id']} ({row['title']})" if row["title"] else row["id"] for row in documents]
            more = f" and {len(names) - NAMED_DOCUMENTS} more" if len(names) > NAMED_DOCUMENTS else ""
            message += f" The batch of step {finding.onset} held: {', '.join(names[:NAMED_DOCUMENTS])}{more}."
            details["documents"] = [row["id"] for row in documents]
        model.report(finding.step, finding.kind, message, onset=finding.onset, **details)

    def _act(self, model: LanguageModel, finding: Finding) -> None:
        rollback, allowed = model.rollbacks.next(finding.onset, model.step), model.job.config.recovery.max_rollbacks
        replaying = model.rollbacks.entries and finding.onset < model.rollbacks.entries[-1].step
        reason = None
        if finding.action == "stop":
            reason = "a rollback would not help"
        elif replaying and finding.kind == "non_finite":  # going further back would use up every checkpoint
            reason = "these steps were sound before, so the device is likely faulty. Resume on another"
        elif rollback.attempt > allowed:
            reason = f"{allowed} rollbacks did not help"
        if reason:
            model.report(model.step, "diverged", f"Giving up: {reason}.")
            model.end("diverged")
            return
        message = (
            f"Rollback {rollback.attempt} of at most {allowed}: taking steps {rollback.step} to {model.step} again, "
            f"with the data that follows theirs, at {rollback.lr_scale:g} times the scheduled rate."
        )
        model.report(model.step, "rollback", message, onset=rollback.step)
        if model.is_first:
            commit(model.job.run, rollback)
        model.end("rollback")
