"""Carry out a plan: build each version's objects, and address them to their destinations."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from cemnode.analysis.results import StudyResult
from cemnode.config import Config
from cemnode.pipeline.study import Pipeline
from cemnode.reports.identity import Edition
from cemnode.reports.kinds import OVERLAYS, Issued, OutputKind, WithdrawalCause
from cemnode.reports.outputs import OutputFailure
from cemnode.reports.source import Subject
from cemnode.reports.wording import WITHDRAWN
from cemnode.service.versions import spooling
from cemnode.service.versions.planning import Plan
from cemnode.service.versions.situation import Candidate, Distribution, Situation
from cemnode.store.history.inputs import Inputs
from cemnode.store.spool import Spool
from cemnode.store.sql.tables import Delivery, OutputFile, Study, Version


@dataclass
class Issuer:
    """Collects the new versions of one study, which only `Studies.conclude` puts in force."""

    config: Config
    pipeline: Pipeline
    spool: Spool
    study: Study
    situation: Situation
    versions: list[Version] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    lifted: list[int] = field(default_factory=list)  # the withdrawals that a result overrides
    failures: list[OutputFailure] = field(default_factory=list)
    _issued: list[Issued] = field(default_factory=list)

    def carry_out(self, plan: Plan) -> None:
        """Build all that `plan` calls for. Raises `TransientError`."""
        for distribution, cause in plan.withdrawals:
            self._withdraw(distribution, cause)
        if plan.result:
            self._issue(plan.result)

    def discard(self) -> None:
        """Delete the files of versions that will not be issued."""
        for version in self.versions:
            for output in version.outputs:
                self.spool.remove(output.file)

    def _withdraw(self, distribution: Distribution, cause: WithdrawalCause) -> None:
        # An admin's withdrawal holds until the inputs of its time are corrected.
        latest = self.situation.candidate or self.situation.history.current
        inputs = latest.inputs if latest else Inputs()
        subject = distribution.subject
        version = self._new_version(subject, inputs, result=None)
        version.withdrawal = cause
        wanted = {
            name: self._withdrawal_kinds(name, distribution)
            for name in sorted(distribution.standing)
        }
        kinds = {OutputKind.HEATMAP}.union(*wanted.values())  # the console shows the sheet
        edition = self._edition(version, subject, WITHDRAWN)
        task = spooling.spool_withdrawal
        future = self.pipeline.workers.submit(
            task, self.spool, edition, cause, subject.images, kinds
        )
        outputs = self._add(version, future.result())
        for name, own_kinds in wanted.items():
            self._address([output for output in outputs if output.kind in own_kinds], name)
        self._reject_replaced(version, subject, distribution)

    def _issue(self, candidate: Candidate) -> None:
        analysis = candidate.analysis
        version = self._new_version(candidate.subject, candidate.inputs, analysis.result)
        spooled, self.failures = self.pipeline.build_with(
            partial(spooling.spool_result, spool=self.spool),
            analysis,
            self.config.outputs,
            version.number,
            self._predecessors(),
            discard=lambda each: self.spool.remove(each[1].name),
        )
        version.unbuilt = "; ".join(map(str, self.failures)) or None
        outputs = self._add(version, spooled)
        for to in self.config.destinations:
            self._address([output for output in outputs if output.kind in to.outputs], to.name)
        if distribution := self.situation.own_distribution:
            self.lifted = distribution.withdrawals
            self._reject_replaced(version, candidate.subject, distribution)

    def _new_version(self, subject: Subject, inputs: Inputs, result: StudyResult | None) -> Version:
        for earlier in self.versions:
            earlier.is_sendable = False
        version = Version(
            study_id=self.study.id,
            number=self.situation.history.version + len(self.versions) + 1,
            result=result.model_dump_json() if result else "",
            created_at=time.time(),
            patient_id=str(subject.attributes.get("PatientID", "")),
            subject=subject.model_dump_json(),
            inputs=inputs.model_dump_json(),
            outputs=[],
        )
        self.versions.append(version)
        return version

    def _withdrawal_kinds(self, name: str, distribution: Distribution) -> set[OutputKind]:
        """What a destination takes, or what it got if it is no longer in the configuration."""
        taken = [kind for to in self.config.destinations if to.name == name for kind in to.outputs]
        got = [e.kind for e in distribution.objects[name] if isinstance(e.kind, OutputKind)]
        # An overlay cannot say that another is void.
        return set(taken or got) - OVERLAYS or {OutputKind.HEATMAP}

    def _reject_replaced(
        self, version: Version, subject: Subject, distribution: Distribution
    ) -> None:
        edition = self._edition(version, subject, state="")
        for to in self.config.destinations:
            if to.rejection_notes and (replaced := distribution.objects[to.name]):
                task = spooling.spool_note
                future = self.pipeline.workers.submit(task, self.spool, edition, replaced)
                self._address(self._add(version, future.result()), to.name)

    def _edition(self, version: Version, subject: Subject, state: str) -> Edition:
        attributes = subject.as_dataset()
        earlier = self._predecessors()
        return Edition(self.study.uid, attributes, version.number, state, earlier, datetime.now())

    def _predecessors(self) -> list[Issued]:
        outputs = [each for each in self._issued if isinstance(each.kind, OutputKind)]
        return [*self.situation.history.issued, *outputs]

    def _add(self, version: Version, spooled: spooling.Spooled) -> list[OutputFile]:
        self._issued += [identity for identity, _ in spooled]
        rows = [OutputFile(**vars(identity), stored=stored) for identity, stored in spooled]
        version.outputs += rows
        return rows

    def _address(self, outputs: Sequence[OutputFile], destination: str) -> None:
        self.deliveries += [Delivery(output=each, destination=destination) for each in outputs]
