"""Words which concepts a set holds, and where they come from."""

from collections.abc import Iterator, Mapping

from fieldtest_core.wording import Line, counted
from phenotypes.language.concept_sets import ConceptSet

AS_FEATURE_EXTRACTION = (
    "As in OHDSI's FeatureExtraction, a retired concept does not count, "
    "and a code stands for the SNOMED concepts that it maps to or once mapped to."
)


def concept_set(item: ConceptSet, names: Mapping[int, str] | None = None) -> Iterator[Line]:
    """Where `names` has a name for some of its concepts, each concept gets a line."""
    groups: dict[tuple[bool, bool, bool], list[str]] = {}
    has_names = False
    for concept, excluded, descendants, mapped, *_ in item.seeds():
        text = str(concept) if isinstance(concept, int) else f"what {' '.join(concept)} maps to"
        if names and isinstance(concept, int) and concept in names:
            text += f" {names[concept]}"
            has_names = True
        groups.setdefault((excluded, descendants, mapped), []).append(text)
    for (excluded, descendants, mapped), texts in sorted(groups.items()):
        extent = "with descendants" if descendants else "without descendants"
        if mapped:
            extent += ", with mapped source concepts"
        lead = f"{'Except' if excluded else 'Concepts'}, {extent}:"
        yield Line(lead, tuple(map(Line, texts))) if has_names else Line(f"{lead} {', '.join(texts)}")
    if item.any_domain:
        yield Line("The author asks that the domains of these concepts are not checked.")
    if any(seed.with_value for seed in item.seeds()):
        yield Line("Where a code also maps to a value, a record must have that value or that code.")
    if item.group:
        yield Line(
            f"A concept counts only if the site's vocabulary makes it a {item.group} group of FeatureExtraction."
        )
    if item.as_feature_extraction:
        yield Line(AS_FEATURE_EXTRACTION)
    if mapping := item.mapping:
        unmapped = sum(not concepts for concepts in mapping.codes.values())
        yield Line(
            f"Mapped from {counted(len(mapping.codes), 'code')} of {mapping.source}, with vocabulary version "
            f"{mapping.vocabulary_version or 'unknown'}. Codes without a map: {unmapped:,}. Concepts shared with "
            f"other categories: {len(mapping.shared_concepts):,}. Codes from outside that it also matches: "
            f"{len(mapping.outside_codes):,}."
        )
