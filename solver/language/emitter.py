"""The lines of a rewritten program, with the source location of each, and its internal predicates."""

from collections.abc import Sequence
from typing import NamedTuple

from .printing import Term
from .source import SourceLocation

TEST = "__test"
"""(site, operands): a comparison or `missing` literal that depends on the sample."""
VIOLATED = "__violated"
"""(site): the body of an integrity constraint is true."""
SHOWN = "__shown"
"""(term): a term of a #show statement."""
ASKED = "__asked"
"""(site, atom): a prediction whose class must be validated after grounding."""
INSTANCE = "__instance"
"""(site, kind, head, literals): a ground instance of a rule, for derivations."""
PART = "__part"
"""(site, variables): an aggregate or another compound literal, for derivations."""
ORIGIN = "__origin"
"""(site): marks a rule of a rule model's target."""


class Site(NamedTuple):
    """A construct in a rule file, which the rewritten program refers to by index."""

    location: SourceLocation
    ops: tuple[str, ...] = ()
    """For a comparison: its operators."""
    operands: tuple[SourceLocation, ...] = ()
    is_ground: bool = False
    tests: tuple[int, ...] = ()
    """For a rule of a rule model's target: the site indices of its tests, in source order."""


class Scope(NamedTuple):
    """The bound variables, and the literals that bind them."""

    bound: frozenset[str] = frozenset()
    binders: tuple[str, ...] = ()

    def with_binder(self, binder: Term) -> Scope:
        return Scope(self.bound | binder.variables, (*self.binders, binder.text))


class Body(NamedTuple):
    """A rewritten rule body or condition."""

    literals: list[str]
    scope: Scope
    filters: list[str]
    """The comparisons that do not depend on the sample."""
    steps: list[str]
    """For derivations: a pair of a negation count and an atom for each other literal."""
    tests: list[int]
    """The site indices of its tests."""


class Emitter:
    """Collects the rewritten program. If `is_traced`, that also lists each rule's instances, for derivations."""

    location: SourceLocation
    """The location of the statement that is being rewritten."""

    def __init__(self, is_traced: bool) -> None:
        self.is_traced = is_traced
        self.lines: list[tuple[str, SourceLocation | None]] = [("#show.", None)]
        self.sites: list[Site] = []

    @property
    def next_line_number(self) -> int:
        return len(self.lines) + 1

    def add_site(self, site: Site) -> int:
        """Append `site` and return its index."""
        self.sites.append(site)
        return len(self.sites) - 1

    def emit_line(self, text: str) -> None:
        self.lines.append((text, self.location))

    def emit_external(self, atom: str, binders: Sequence[str]) -> None:
        """Declare `atom` external, for each instance of `binders`."""
        self.emit_line(format_external(atom, binders))

    def emit_instances(self, atom: str, body: Body, kind: str) -> None:
        """If traced, list the instances of the rule `atom :- body`. `kind` is "derived", "chosen" or "counted"."""
        if not self.is_traced:
            return
        steps = "".join(f"{step}," for step in body.steps)
        instance = f"{INSTANCE}({self.add_site(Site(self.location))},{kind},{atom},({steps}))"
        self.emit_external(instance, (*body.scope.binders, *body.filters))


def format_external(atom: str, binders: Sequence[str]) -> str:
    """Return the statement that declares `atom` external for each instance of `binders`."""
    return f"#external {atom} : {'; '.join(binders)}." if binders else f"#external {atom}."
