"""The public interface of a concept hierarchy."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from numbers import Integral, Real
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...formats.groups import resolve_groups
from ...formats.tables.dictionary import Dictionary, DictionaryLike, get_frame_dictionary
from ...formats.training import as_category
from ...rules import ConjoinError, Label, Model
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.common.errors import suggest_name
from ...rules.common.files import FilePath
from ...rules.disclosure import MIN_PEOPLE, count_people
from ...rules.runtime.rows import Rows, Table
from ...rules.text.notebook import render_notebook_html
from ..decisions import DecisionOptions
from ..parameters import check_number
from .attributes import Attribute
from .case_registry import CaseRegistry
from .cases import Batch, as_ragged_table
from .descriptions import ProtectedDescriber
from .hierarchy_file import (
    FORMAT,
    VERSION,
    WARNING,
    HierarchyFile,
    pack_cases,
    read_hierarchy,
    unpack_cases,
    write_hierarchy,
)
from .imputation import apply_imputations
from .results import Concept, Explanation
from .tree import ConceptTree
from .tree_cache import Measures, TreeCache
from .voting import Predictions, Voter, collect_votes
lazy from .surrogate import learn_surrogate_rules

MAX_CASES = 2_000_000
MAX_CELLS = 100_000_000
"""Within these limits the squared norms of the counts fit in 64 bits."""
_MAX_PENDING_CASES = 1024


class ConceptHierarchy:
    """An incrementally built tree of concepts over cases, which predicts any attribute from the others.

    Args:
        target: The column of labels, if there is one. It is predicted by default, and does not affect the concepts.
        id_column: The column that names each case. Without one, cases are numbered from 1 in insertion order.
        ignored: Columns that are never learned from.
    """

    def __init__(self, target: str | None = None, id_column: str | None = None, ignored: Iterable[str] = ()) -> None:
        self.id_column = id_column
        self.ignored = tuple(_as_list(ignored))
        self._unflushed_tree = ConceptTree()
        self._unflushed_tree.target = target
        self._registry = CaseRegistry()
        self._measures: Measures = {}
        self._tree_cache: TreeCache | None = None
        self._pending_cases: list[list[float]] = []
        self._flush_lock = Lock()

    def __len__(self) -> int:
        return len(self._registry.ids)

    def __repr__(self) -> str:
        return f"<ConceptHierarchy: {len(self):,} cases, {len(self.attributes)} attributes>"

    def __str__(self) -> str:
        return self.describe()

    _repr_html_ = render_notebook_html

    @property
    def target(self) -> str | None:
        return self._unflushed_tree.target

    @property
    def attributes(self) -> list[Attribute]:
        return list(self._tree.cases.attributes)

    @property
    def ids(self) -> list[Label]:
        return list(self._registry.ids)

    @property
    def depth(self) -> int:
        """The maximum number of concepts above a case."""
        return self._tree.compute_depth()

    def attribute(self, name: str | None = None) -> Attribute:
        """Return the attribute called `name`, by default the target."""
        return self._tree.cases.attributes[self._get_attribute_index(name)]

    def count_non_missing(self, name: str) -> int:
        """Return the number of cases that have a value for the attribute `name`."""
        return int(self._tree.cases.non_missing_counts[self._tree.cases.get_attribute_index(name)])

    def count_classes(self) -> IntArray:
        """Return the number of cases with each category of the target."""
        cases = self._tree.cases
        column = cases.values[: cases.count, self._get_attribute_index(None)]
        codes = cases.sets.expand_codes(column[~np.isnan(column)])[1]
        return np.bincount(codes, minlength=len(self.attribute().feature.categories))

    def add(
        self,
        rows: Rows,
        *,
        target: str | None = None,
        dictionary: DictionaryLike = None,
        categorical: Collection[Hashable] = (),
        separators: Mapping[str, str] | None = None,
        groups: Any = None,
    ) -> Self:
        """Add `rows` as cases. If any row is invalid, none is added. An absent column counts as missing.

        A cell may contain a list of categories. The options apply to new columns: `target` names the labels of a
        hierarchy that had none, `categorical` the columns whose numbers are codes, and `separators` the delimiter of
        each column that has multiple values in one string.

        `groups` gives each case's person, as a column name or an array, for the minimum counts of `model`. By default
        it is an identifier column with repeated values.
        """
        table = as_ragged_table(rows)
        dictionary = get_frame_dictionary(rows, dictionary)
        name_by_key = self._resolve_names(table, dictionary)
        cases = self._tree.cases
        target = target or self.target
        separators = separators or {}
        if target != self.target and (self.target or target in cases.names):
            raise ConjoinError(f"{target!r} cannot become the target. Build a new hierarchy with that target.")
        known_names = name_by_key | {name: name for name in (*name_by_key.values(), *cases.names)}

        def resolve_name(key: Hashable) -> str:
            if key not in known_names:
                raise ConjoinError(f"There is no column {key!r}. {suggest_name(key, name_by_key.values())}")
            return known_names[key]

        categorical_names = set(map(resolve_name, _as_list(categorical)))
        separator_by_name = {resolve_name(key): separator for key, separator in separators.items()}
        if target:
            categorical_names.add(resolve_name(target))
        columns = {name: table.get_column(key) for key, name in name_by_key.items()}
        ids = self._extract_ids(columns, table.row_count)
        features = [*categorical_names, *separator_by_name]
        dictionary, group_column, people = self._resolve_people(columns, table.row_count, dictionary, groups, features)
        new_names = [name for name in columns if name not in cases.names and name != target]
        ignored = sorted(name for name in new_names if dictionary.get_column(name).ignored)
        columns = {name: cells for name, cells in columns.items() if name not in (*ignored, *self.ignored)}
        if not columns:
            raise ConjoinError("The table has no column to learn from. Add some, or ignore fewer.")
        if _is_too_large(len(self) + table.row_count, len({*columns, *cases.names})):
            raise ConjoinError(f"A hierarchy stores at most {MAX_CASES:,} cases and {MAX_CELLS:,} cells. Use a sample.")
        batch = cases.encode_training_rows(columns, table.row_count, dictionary, categorical_names, separator_by_name)

        self.ignored = tuple(dict.fromkeys((*self.ignored, *ignored)))
        self._tree.target = target
        self._tree.add_batch(batch)
        self._registry.register_cases(ids, people)
        self._registry.group_column = group_column or self._registry.group_column
        self._tree_cache = None
        return self

    def try_add_known_row(self, row: Mapping[Hashable, Any]) -> bool:
        """Queue one `row` for batched insertion. Returns False, and adds nothing, if it needs the full `add`."""
        if self.id_column or self._registry.group_column or not row:
            return False
        cells = self._unflushed_tree.cases.try_encode_known_row(row)
        if cells is None or _is_too_large(len(self) + 1, len(cells)):
            return False
        self._pending_cases.append(cells)
        self._registry.register_cases([self._registry.added_count + 1])
        self._tree_cache = None
        if len(self._pending_cases) >= _MAX_PENDING_CASES:
            self._flush_pending_cases()
        return True

    def forget(self, ids: Label | Iterable[Label]) -> Self:
        """Remove the cases `ids`, and every value that only they had. If any id is unknown, nothing is removed."""
        record = self._build_record(self._registry.find_indices(_as_list(ids)))
        self._restore_record(record, unpack_cases(record))
        return self

    def predict(self, rows: Rows, attribute: str | None = None) -> Predictions:
        """Predict `attribute`, by default the target, for each of `rows`. Their own values of it are not read."""
        voter, batch = self._prepare_prediction(rows, attribute)
        return voter.predict(self._tree.normalize_values(batch.values), batch.sets)

    def probabilities(self, rows: Rows, attribute: str | None = None) -> FloatArray:
        """Return the probabilities of `attribute` for `rows`, with a column for each of its feature's categories."""
        if not self.attribute(attribute).feature.categorical:
            raise ConjoinError(f"{attribute!r} contains numbers, so it has no probabilities. Use predict.")
        voter, batch = self._prepare_prediction(rows, attribute)
        return voter.predict_probabilities(self._tree.normalize_values(batch.values), batch.sets)

    def impute(self, rows: Rows, min_confidence: float = 0.0) -> Any:
        """Return a copy of `rows` with each missing value predicted, if its confidence reaches `min_confidence`."""
        table = as_ragged_table(rows)
        keys = self._match_keys(table)
        imputations = self.compute_imputations(table, min_confidence)
        return apply_imputations(
            rows, table, {keys[self._get_attribute_index(name)]: imputation for name, imputation in imputations.items()}
        )

    def compute_imputations(self, rows: Rows, min_confidence: float = 0.0) -> dict[str, tuple[IntArray, NDArray[Any]]]:
        """Return, by attribute name, the indices into `rows` and the values that `impute` would fill in."""
        check_number("min_confidence", min_confidence, Real, 0, 1)
        table = as_ragged_table(rows)
        cases = self._tree.cases
        keys = self._match_keys(table)
        batch = cases.encode_query_rows(table, keys)
        normalized_values = self._tree.normalize_values(batch.values)
        imputations = {}
        for attribute_index in keys:
            missing_rows = np.flatnonzero(np.isnan(normalized_values[:, attribute_index]))
            if cases.non_missing_counts[attribute_index] and len(missing_rows):
                predictions = self._cache.get_voter(attribute_index).predict(
                    normalized_values[missing_rows], batch.sets
                )
                is_confident = predictions.confidence >= min_confidence
                imputations[cases.names[attribute_index]] = missing_rows[is_confident], predictions.values[is_confident]
        return imputations

    def clusters(self, rows: Rows = None, level: int = 1) -> NDArray[np.object_]:
        """Return each row's concept name at `level` below the root. If `rows` is None, those of the known cases."""
        check_number("level", level, Integral, 0)
        if rows is None:
            return self._cache.get_cluster_names(level)
        batch = self._encode_rows(rows)
        return self._cache.assign_clusters(level, self._tree.normalize_values(batch.values), batch.sets)

    def unusualness(self, rows: Rows = None) -> FloatArray:
        """Return the fraction of known cases with closer neighbours than each of `rows`, or than each known case."""
        if rows is None:
            self._require_cases()
            return self._cache.compute_unusualness(self._tree.normalized_values, self._tree.cases.sets, known=True)
        batch = self._encode_rows(rows)
        return self._cache.compute_unusualness(self._tree.normalize_values(batch.values), batch.sets, known=False)

    def concepts(self, depth: int = 1, smallest: int = 1) -> list[Concept]:
        """Return the root and the concepts of at least `smallest` cases down to `depth`, in pre-order."""
        check_number("depth", depth, Integral, 0)
        self._require_cases()
        min_size = min(smallest, len(self))
        return [
            self._cache.describer.describe_concept(name, node)
            for name, node, _ in self._cache.list_concepts(depth)
            if self._tree.get_size(node) >= min_size
        ]

    def list_protected_concepts(self, depth: int, smallest: int) -> list[Concept]:
        """As `concepts`, but under disclosure control, for output that may leave the site."""
        self._require_cases()
        groups = self.get_groups()
        describer = ProtectedDescriber(self._tree, self._cache.uniform_measure, groups)
        return [
            describer.describe_concept(name, node)
            for name, node, _ in self._cache.list_concepts(depth)
            if self._tree.get_size(node) >= smallest and count_people(groups, self._tree.get_cases(node)) >= MIN_PEOPLE
        ]

    def describe(self, depth: int = 1, smallest: int = 1) -> str:
        concepts = self.concepts(depth, smallest) if len(self) else []
        lines = ["  " * concept.level + line for concept in concepts for line in str(concept).splitlines()]
        return "\n".join(lines) or "The hierarchy contains no cases."

    def explain(self, row: Rows, attribute: str | None = None) -> Explanation:
        """Explain the prediction of `attribute` for one `row`.

        Without an attribute or target, only name its concept.
        """
        attribute_index = self._get_attribute_index(attribute) if attribute or self.target else None
        batch = self._encode_rows(row, attribute_index)
        if len(batch.values) != 1:
            raise ConjoinError(f"One row is explained at a time, and there are {len(batch.values)}. Pick one.")
        normalized_values = self._tree.normalize_values(batch.values)
        finder = self._cache.finder
        predicted = None
        if attribute_index is not None:
            voter = self._cache.get_voter(attribute_index)
            finder = voter.finder
            predicted = (attribute_index, voter.predict(normalized_values, batch.sets))
        votes = next(votes for votes in collect_votes(finder, normalized_values, batch.sets) if len(votes.rows))
        return self._cache.describer.build_explanation(
            batch, votes, finder.measure.weights, self._registry.ids, predicted
        )

    def model(self, target: str | None = None, *, decision_options: DecisionOptions | None = None) -> Model:
        """Return rules that mimic the predictions of `target`. Unlike the hierarchy, they contain no case."""
        attribute_index = self._get_attribute_index(target)
        return learn_surrogate_rules(
            self._tree, attribute_index, self._cache.get_voter(attribute_index), self.get_groups(), decision_options
        )

    def get_groups(self) -> IntArray | None:
        """Return a code for each case's person, or None if every case is a different person."""
        return self._registry.encode_people()

    def save(self, path: FilePath) -> None:
        """Write the hierarchy, with every case, to `path`. To share rules, save `model()` instead."""
        write_hierarchy(self._build_record(), path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        hierarchy = cls()
        hierarchy._restore_record(*read_hierarchy(path))
        return hierarchy

    def __getstate__(self) -> HierarchyFile:
        return self._build_record()

    def __setstate__(self, record: HierarchyFile) -> None:
        self._restore_record(record, unpack_cases(record))

    @property
    def _tree(self) -> ConceptTree:
        """The tree with all pending cases inserted. Its structure is independent of batching, so they can wait."""
        self._flush_pending_cases()
        return self._unflushed_tree

    @property
    def _cache(self) -> TreeCache:
        self._tree_cache = self._tree_cache or TreeCache(self._tree, self._measures)
        return self._tree_cache

    def _flush_pending_cases(self) -> None:
        with self._flush_lock:
            if self._pending_cases:
                cases = self._unflushed_tree.cases
                values = np.array(self._pending_cases, np.float64)
                self._pending_cases = []
                self._unflushed_tree.add_batch(Batch(values, cases.attributes, cases.sets))

    def _build_record(self, excluded_cases: IntArray | None = None) -> HierarchyFile:
        """Return the hierarchy's serializable form, without `excluded_cases`."""
        retained_cases = np.delete(np.arange(len(self)), [] if excluded_cases is None else excluded_cases)
        attributes, columns = pack_cases(self._tree.cases, retained_cases)
        ids = [self._registry.ids[case] for case in retained_cases.tolist()]
        return HierarchyFile(
            format=FORMAT,
            version=VERSION,
            warning=WARNING,
            target=self.target,
            id_column=self.id_column,
            ignored=self.ignored,
            added=self._registry.added_count,
            attributes=attributes,
            ids=ids,
            columns=columns,
            concepts=self._tree.get_outline(excluded_cases),
            group_column=self._registry.group_column,
            groups=self._registry.select_people(ids),
        )

    def _restore_record(self, record: HierarchyFile, batch: Batch) -> None:
        ConceptHierarchy.__init__(self, record.target, record.id_column, record.ignored)
        self._tree.restore_outline(batch, record.concepts)
        self._registry.register_cases(record.ids)
        self._registry.added_count = record.added
        self._registry.group_column = record.group_column
        self._registry.person_by_id = dict(record.groups)

    def _resolve_people(
        self, columns: dict[str, Any], row_count: int, dictionary: Dictionary, groups: Any, features: list[str]
    ) -> tuple[Dictionary, str | None, list[str]]:
        """Return `dictionary` with the identifiers declared, the group column, and each row's person if known."""
        if groups is None and self._registry.group_column in columns:
            groups = self._registry.group_column
        table = Table(list(columns), row_count, columns)
        grouping = resolve_groups(table, dictionary, groups, categorical=[*features, *self._tree.cases.names])
        if grouping.column is not None:
            groups = columns[grouping.column]
        people = [] if groups is None else [str(as_category(value)) for value in np.asarray(groups, object)]
        return grouping.dictionary, grouping.column, people

    def _resolve_names(self, table: Table, dictionary: Dictionary) -> dict[Hashable, str]:
        """Return the attribute name for each column key of `table`."""
        if not table.has_names:
            if not len(self):
                return {key: f"x{attribute_index}" for attribute_index, key in enumerate(table.keys)}
            return {
                key: self._tree.cases.names[attribute_index] for attribute_index, key in self._match_keys(table).items()
            }
        name_by_alias = {
            name: attribute.name
            for attribute in self.attributes
            for name in (*attribute.feature.aliases, attribute.name)
        }
        names = [name_by_alias.get(str(key)) or dictionary.get_canonical_name(str(key)) for key in table.keys]
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise ConjoinError(f"There are two columns named {duplicate!r}. Rename or drop one.")
        return dict(zip(table.keys, names, strict=True))

    def _extract_ids(self, columns: dict[str, Any], row_count: int) -> list[Label]:
        """Remove the id column from `columns` and return its values, or generate `row_count` serial numbers."""
        if self.id_column is None:
            return self._registry.generate_ids(row_count)
        if self.id_column not in columns:
            raise ConjoinError(f"The ids' column {self.id_column!r} is absent. {suggest_name(self.id_column, columns)}")
        return self._registry.parse_ids(columns.pop(self.id_column), self.id_column)

    def _get_attribute_index(self, name: str | None) -> int:
        self._require_cases()
        if (name := name or self.target) is None:
            raise ConjoinError("This hierarchy has no target. Name the attribute to predict.")
        return self._tree.cases.get_attribute_index(name)

    def _match_keys(self, table: Table, predicted_index: int | None = None) -> dict[int, Hashable]:
        """Return the column key of `table` by attribute index, omitting the attribute `predicted_index`."""
        self._require_cases()
        cases = self._tree.cases
        optional = {self.target, None if predicted_index is None else cases.names[predicted_index]}
        return {
            attribute_index: key
            for attribute_index, key in cases.match_column_keys(table, optional, self.target).items()
            if attribute_index != predicted_index
        }

    def _encode_rows(self, rows: Rows, predicted_index: int | None = None) -> Batch:
        table = as_ragged_table(rows)
        return self._tree.cases.encode_query_rows(table, self._match_keys(table, predicted_index))

    def _prepare_prediction(self, rows: Rows, attribute: str | None) -> tuple[Voter, Batch]:
        attribute_index = self._get_attribute_index(attribute)
        return self._cache.get_voter(attribute_index), self._encode_rows(rows, attribute_index)

    def _require_cases(self) -> None:
        if not len(self):
            raise ConjoinError("The hierarchy contains no cases. Add some first.")


def _is_too_large(case_count: int, attribute_count: int) -> bool:
    return case_count > MAX_CASES or case_count * attribute_count > MAX_CELLS


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
