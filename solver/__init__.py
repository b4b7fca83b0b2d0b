"""What follows from models: integration, joins, queries and proofs."""

lazy from .integration import IntegrationWarning, integrate
lazy from .joins.join import join
lazy from .queries.check import check
lazy from .queries.counterfactual import counterfactual
lazy from .queries.diff import diff
lazy from .queries.explain import explain
lazy from .queries.find import find
lazy from .queries.query import query

__all__ = ["IntegrationWarning", "check", "counterfactual", "diff", "explain", "find", "integrate", "join", "query"]
