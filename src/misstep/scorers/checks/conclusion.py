"""An equation presented as following from earlier ones, and the two findings that it can get."""

from dataclasses import dataclass

from misstep.core.maths.display import show_value
from misstep.core.maths.evaluation import value_of
from misstep.core.maths.solving import solutions
from misstep.core.maths.values import Number
from misstep.scorers.checks.agreement import Precision
from misstep.scorers.checks.entailment import follows
from misstep.scorers.checks.findings import Held, Refuted, Span, refute
from misstep.scorers.checks.memory import Equation
from misstep.scorers.checks.site import Site

_MAX_ROOTS_SHOWN = 4


@dataclass(frozen=True, slots=True)
class Conclusion:
    site: Site
    claim: Equation
    span: Span
    precision: Precision

    def follows_from(self, premises: list[Equation]) -> bool | None:
        return follows(premises, self.claim, self.site.memory, self.precision)

    def held(self, premise: Equation) -> Held:
        return Held(self.span, f"{self.claim} follows from {premise}", premise.residual)

    def refuted(self, premises: list[Equation]) -> Refuted:
        claim = self.claim
        expected = " and ".join(map(str, premises))
        reason = f"{claim} does not follow from {expected}"
        if roots := self._roots(premises):
            shown = (show_value(root, as_fraction=True) for root in roots[:_MAX_ROOTS_SHOWN])
            expected = f"{min(claim.unknowns)} = {' or '.join(shown)}"
            reason += f", which {'gives' if len(premises) == 1 else 'give'} {expected}"
        return refute(
            "root" if claim.is_assignment else "equation",
            self.span,
            expected=expected,
            found=str(claim),
            reason=reason,
            subject=premises[0].residual,
            premises=premises,
            right=roots[0] if len(roots) == 1 else None,
            wrong=value_of(claim.right) if claim.is_assignment else None,
        )

    def _roots(self, premises: list[Equation]) -> list[Number]:
        """What the premises make of the claim's one unknown: the real values, if there are any."""
        unknowns = self.claim.unknowns
        if len(unknowns) != 1 or any(premise.unknowns != premise.symbols for premise in premises):
            return []
        if len(premises) == 1 and premises[0].unknowns != unknowns:
            return []
        system = [premise.polynomial for premise in premises if premise.polynomial]
        roots = list(dict.fromkeys(point[min(unknowns)] for point in solutions(system, unknowns)))
        return [root for root in roots if not isinstance(root, complex)] or roots
