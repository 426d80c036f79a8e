"""Resolves every concept set of a plan in one stage, against the site's own vocabulary."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args

import sqlalchemy as sa

from phenotypes.language.concept_sets import ConceptSet, Group, Seed
from phenotypes.sql.expressions import Query, Value, among, one_if, stacked, whole, whole_number_rows
from phenotypes.sql.ohdsi.concept_groups import groups
from phenotypes.sql.ohdsi.concepts import members_by_feature_extraction
from phenotypes.sql.plan import Plan

_OPTIONS = ("set_id", "excluded", "descendants", "mapped", "value_id")
_ANY_VALUE = 0


class ConceptSetMembers:
    """Builds the stage of (set_id, concept_id). Sets with equal contents share an id, whatever their names."""

    def __init__(self, plan: Plan, concept_sets: Mapping[str, ConceptSet]) -> None:
        self._plan = plan
        self._concept_sets = concept_sets
        self._by_contents: dict[frozenset[Seed], int] = {}
        self.ids: dict[str, int] = {}
        stage = plan.growing_stage("concepts", "Resolving concept sets", self._query)
        self.table = stage.table(["set_id", "concept_id"])

    def id_of(self, name: str) -> int:
        """Returns a concept set's id, and adds the set to the stage if it is new."""
        if name not in self.ids:
            contents = frozenset(self._concept_sets[name].seeds())
            self.ids[name] = self._by_contents.setdefault(contents, len(self._by_contents) + 1)
        return self.ids[name]

    def contains(self, name: str, concept: Value) -> Value:
        return concept.in_(sa.select(self.table.c.concept_id).where(self.table.c.set_id == whole(self.id_of(name))))

    def of_sets(self, ids: Iterable[int]) -> sa.Subquery:
        return sa.select(self.table).where(among(self.table.c.set_id, ids)).subquery()

    def names_only(self, name: str, concepts: Collection[int]) -> bool:
        """Says whether a set is written with none but these concepts."""
        return all(seed.concept in concepts for seed in self._concept_sets[name].seeds() if not seed.excluded)

    def follow_values(self, ids: Collection[int]) -> bool:
        """Says whether one of these sets has a code, which may map to a value as well as to a concept."""
        return any(seed.with_value for _, seed in self._seeds(ids))

    def with_right_values(
        self, query: sa.Select[*tuple[Any, ...]], ids: Collection[int], *record: Value
    ) -> sa.Select[*tuple[Any, ...]]:
        """Drops the records whose concept is in their set only with other values, unless their source code is in it.

        Many codes of family history map to one concept, and differ only in their value. `record` holds the columns of
        the set's id, the concept, the value and the source concept.
        """
        set_id, concept, value, source = record
        found = self._found(self._seeds(ids)).c
        keys = found.set_id, found.concept_id
        has_value = found.value_id != whole(_ANY_VALUE)
        with_values = sa.select(*keys, found.value_id, sa.func.max(found.excluded).label("excluded")).where(has_value)
        pair = with_values.group_by(*keys, found.value_id).subquery()
        included = sa.select(*keys).where(found.excluded == whole(0)).group_by(*keys)
        needs_value = included.having(sa.func.min(found.value_id) != whole(_ANY_VALUE)).subquery()
        code = self.table.alias()
        is_pair = (pair.c.set_id == set_id) & (pair.c.concept_id == concept) & (pair.c.value_id == value)
        query = query.outerjoin(pair, is_pair)
        query = query.outerjoin(needs_value, (needs_value.c.set_id == set_id) & (needs_value.c.concept_id == concept))
        query = query.outerjoin(code, (code.c.set_id == set_id) & (code.c.concept_id == source))
        lacks_value = needs_value.c.set_id.is_not(None) & (code.c.set_id.is_(None) | (source == concept))
        return query.where(sa.func.coalesce(pair.c.excluded, one_if(lacks_value)) == whole(0))

    def _seeds(self, ids: Collection[int]) -> list[tuple[int, Seed]]:
        return [(set_id, seed) for seeds, set_id in self._by_contents.items() if set_id in ids for seed in seeds]

    def _query(self) -> Query:
        seeds = self._seeds(set(self._by_contents.values()))
        found = self._found(seeds)
        keys = found.c.set_id, found.c.concept_id
        query = sa.select(*keys).group_by(*keys)
        is_kept = sa.func.max(found.c.excluded) == whole(0)
        if not any(seed.excluded and seed.with_value for _, seed in seeds):
            return query.having(is_kept)
        # A concept that loses only some of its values stays, if its records have values to tell them apart.
        concept = self._plan.read("concept", "concept_id", if_present=["domain_id"]).c
        takes_values = (concept.domain_id == "Observation") | (concept.domain_id == "Measurement")
        valued = sa.select(concept.concept_id).where(takes_values).subquery()
        has_value = found.c.value_id != whole(_ANY_VALUE)
        is_included = found.c.excluded == whole(0)
        is_excluded_whole = sa.func.max(one_if(~is_included & ~has_value)) == whole(1)
        can_stay = sa.func.max(one_if(is_included & (has_value | valued.c.concept_id.is_not(None)))) == whole(1)
        query = query.outerjoin_from(found, valued, valued.c.concept_id == found.c.concept_id)
        return query.having(is_kept | (can_stay & ~is_excluded_whole))

    def _found(self, seeds: list[tuple[int, Seed]]) -> sa.CTE:
        """Selects every concept that these seeds include or exclude, with the options of each."""
        by_their_rules = [(set_id, seed) for set_id, seed in seeds if seed.as_feature_extraction]
        seeds = [(set_id, seed) for set_id, seed in seeds if not seed.as_feature_extraction]
        # The first row belongs to no set: a table cannot be written without rows.
        by_options: dict[tuple[bool, ...], list[tuple[int, int]]] = {(True, False, False): [(0, 0)]}
        for set_id, seed in seeds:
            if isinstance(seed.concept, int) and not seed.group:
                by_options.setdefault(seed[1:4], []).append((set_id, seed.concept))
        listed: list[Query] = []
        for options, pairs in sorted(by_options.items()):
            row = whole_number_rows(["set_id", "concept_id"], sorted(pairs)).c
            flags = (
                whole(option).label(name) for option, name in zip((*options, _ANY_VALUE), _OPTIONS[1:], strict=True)
            )
            listed.append(sa.select(row.set_id, *flags, row.concept_id))
        if by_code := [
            (set_id, *seed[1:4], seed.with_value, *seed.concept)
            for set_id, seed in seeds
            if isinstance(seed.concept, tuple)
        ]:
            listed += self._by_code(sorted(by_code))
        for kind in get_args(Group):
            if grouped := [(set_id, seed.concept) for set_id, seed in seeds if seed.group == kind]:
                listed.append(self._in_groups(kind, sorted(grouped)))
        found = stacked(listed).cte("listed_concepts")
        if any(seed.descendants and not seed.group for _, seed in seeds):
            found = stacked([sa.select(found), self._descendants(found)]).cte("with_descendants")
        if any(seed.mapped for _, seed in seeds):
            mapped = self._mapped_sources(found)
            found = stacked([sa.select(found), mapped]).cte("with_mapped")
        if by_their_rules:
            theirs = stacked(list(members_by_feature_extraction(self._plan, by_their_rules))).subquery()
            no_options = (whole(0).label(name) for name in _OPTIONS[2:])
            resolved = sa.select(theirs.c.set_id, theirs.c.excluded, *no_options, theirs.c.concept_id)
            found = stacked([sa.select(found), resolved]).cte("all_concepts")
        return found

    def _by_code(self, seeds: list[tuple[int, bool, bool, bool, bool, str, str]]) -> list[Query]:
        """Selects the source concepts that have these codes, and the concepts that they map to."""
        # Stems of one length are looked up together, so that no concept is compared with every code.
        by_length: dict[int | None, list[tuple[int | str, ...]]] = {}
        for *options, vocabulary, code in seeds:
            # ICD codes are written with or without their dot; in other vocabularies every character counts.
            if vocabulary.upper().startswith("ICD"):
                code = code.replace(".", "").upper()
            stem = code.removesuffix("*")
            length = len(stem) if code.endswith("*") else None
            by_length.setdefault(length, []).append((*map(int, options), vocabulary.upper(), stem))
        coded = stacked([self._with_stems(rows, length) for length, rows in by_length.items()]).cte("coded")
        options_of = coded.c[_OPTIONS[:-1]]
        links = self._links("Maps to")
        values = self._links("Maps to value")
        has_value = (values.c.concept_id_1 == coded.c.concept_id) & (coded.c.with_value == whole(1))
        value_id = sa.func.coalesce(values.c.concept_id_2, whole(_ANY_VALUE)).label("value_id")
        mapped = coded.join(links, links.c.concept_id_1 == coded.c.concept_id).outerjoin(values, has_value)
        return [
            sa.select(*options_of, whole(_ANY_VALUE).label("value_id"), coded.c.concept_id),
            sa.select(*options_of, value_id, links.c.concept_id_2).select_from(mapped),
        ]

    def _with_stems(self, rows: list[tuple[int | str, ...]], length: int | None) -> Query:
        """Selects the concepts whose code starts with one of these stems or, without a length, equals one."""
        names = [*_OPTIONS[:-1], "with_value", "vocabulary", "stem"]
        codes = sa.values(*map(sa.column, names), name="codes").data(rows)
        concept = self._plan.read("concept", "concept_id", "vocabulary_id", "concept_code")
        vocabulary_id = sa.func.upper(concept.c.vocabulary_id)
        spelt: Value = sa.case(
            (vocabulary_id.like("ICD%"), sa.func.upper(sa.func.replace(concept.c.concept_code, ".", ""))),
            else_=concept.c.concept_code,
        )
        if length is not None:
            spelt = sa.func.substring(spelt, whole(1), whole(length))
        found = sa.select(*codes.c[_OPTIONS[:-1]], codes.c.with_value, concept.c.concept_id)
        return found.join_from(codes, concept, (vocabulary_id == codes.c.vocabulary) & (spelt == codes.c.stem))

    def _in_groups(self, kind: Group, seeds: Iterable[Any]) -> Query:
        """Selects the descendants of those concepts that are among FeatureExtraction's groups."""
        named = whole_number_rows(["set_id", "concept_id"], seeds)
        ancestry = self._plan.read("concept_ancestor", "ancestor_concept_id", "descendant_concept_id")
        no_options = (whole(0).label(name) for name in _OPTIONS[1:])
        return (
            sa.select(named.c.set_id, *no_options, ancestry.c.descendant_concept_id)
            .join_from(named, ancestry, named.c.concept_id == ancestry.c.ancestor_concept_id)
            .where(named.c.concept_id.in_(groups(self._plan, kind)))
        )

    def _descendants(self, found: sa.CTE) -> Query:
        """Selects the valid descendants. At a site without a table of concepts, all descendants count as valid."""
        ancestry = self._plan.read("concept_ancestor", "ancestor_concept_id", "descendant_concept_id")
        concept = self._plan.read("concept", "concept_id", "invalid_reason", optional=True)
        descendant = ancestry.c.descendant_concept_id
        valid = descendant.in_(sa.select(concept.c.concept_id).where(concept.c.invalid_reason.is_(None)))
        return (
            sa.select(*(found.c[name] for name in _OPTIONS), descendant)
            .join_from(found, ancestry, found.c.concept_id == ancestry.c.ancestor_concept_id)
            .where(found.c.descendants == whole(1), valid | ~sa.select(concept.c.concept_id).exists())
        )

    def _mapped_sources(self, found: sa.CTE) -> Query:
        """Selects the source concepts that map to those concepts which ask for them."""
        links = self._links("Maps to")
        query = sa.select(*(found.c[name] for name in _OPTIONS), links.c.concept_id_1)
        query = query.join_from(found, links, found.c.concept_id == links.c.concept_id_2)
        return query.where(found.c.mapped == whole(1))

    def _links(self, relationship: str) -> sa.Subquery:
        """Selects the valid relationships of one kind."""
        names = "concept_id_1", "concept_id_2"
        links = self._plan.read("concept_relationship", *names, "relationship_id", "invalid_reason").c
        query = sa.select(*links[names]).where(links.relationship_id == relationship, links.invalid_reason.is_(None))
        return query.subquery()
