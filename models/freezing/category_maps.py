"""Turns a map from a column's categories to concepts into predictors that a study can use."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PrivateAttr

from fieldtest_core.files import write_file
from fieldtest_core.wording import counted
from fieldtest_core.yaml_files import yaml_text
from models.freezing import columns
from models.freezing.drafts import Draft, FreezingError, Written
from models.freezing.names import new_name
from models.freezing.originals import OriginalModel
from models.freezing.text_columns import UNSEEN, name_of_category
from models.freezing.verification import Verifier
from models.frozen.examples import Example
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example

OTHERWISE = "otherwise"
Categories = Mapping[str, Mapping[Any, Any]]
RecordedAs = Mapping[str, Mapping[str, Any]]
_TRAITS = {"sex": "gender", "gender": "gender", "race": "race", "ethnicity": "ethnicity"}


class ModelWithCategories(FrozenModel):
    """Is a frozen model that knows how a study defines the predictors of its categories."""

    _definitions: Written = PrivateAttr(default_factory=dict)

    @property
    def definitions(self) -> Written:
        """Holds `concept_sets` and `predictors` as a study writes them."""
        return self._definitions

    def write_predictors(self, path: str | Path) -> None:
        """Writes the definitions as a YAML file, which a study takes with `include`."""
        write_file(Path(path), yaml_text(self._definitions))


@dataclass
class _Column:
    """Says how a site finds the category of one column."""

    name: str
    values: dict[Any, float]  # This is the number that the model reads for each category. NaN is a missing one.
    flags: dict[str, float] = field(default_factory=dict)  # These predictors of 0 or 1 each stand for a value.
    coded_result: str | None = None  # Or else, this predictor is the value itself.
    otherwise: float | None = None


class CategoryMaps:
    def __init__(self, original: OriginalModel, categories: Categories | None, recorded_as: RecordedAs | None) -> None:
        self._original = original
        self._maps = self._by_predictor(categories, "categories")
        self._templates = self._by_predictor(recorded_as, "recorded_as")
        for name in self._maps:
            original.read_as_text_if_it_is(name)
        self._taken = set(original.names)
        self._concept_sets: Written = {}
        self._predictors: Written = {}

    def new_draft(self) -> Draft:
        original = self._original
        draft = Draft(original.names, original.types)
        draft.text = dict(original.text)
        draft.pandas_categories = original.pandas_categories()
        draft.never_imputed = set(self._maps)
        # The map may name a category that the sample lacks. The library then says what that one gives.
        for name in self._maps.keys() & original.text.keys():
            text = original.text[name]
            text.add(text.spelt(category) for category in self._maps[name] if not pd.isna(category))
        return draft

    def levels(self, model: FrozenModel, draft: Draft) -> dict[str, list[float]]:
        """Lists the values that made-up rows may have in each categorical column. Refuses one that lacks its map."""
        used = set(model.predictors())
        levels = dict(draft.levels)
        for name, categories in draft.pandas_categories.items():
            if name not in self._original.text:
                levels.setdefault(name, [float(category) for category in categories])
        for name, text in self._original.text.items():
            if name in used and name not in self._maps:
                raise FreezingError(
                    f"its column {name!r} holds categories. Say which concepts each stands for, as in "
                    f"categories={{{name!r}: {{'first': 8507, 'second': 8532}}}}"
                )
            codes = [code for category, code in text.codes.items() if category not in text.fillers]
            levels[name] = (codes if name in used else codes[:1]) or [math.nan]
        return levels

    def mapped(self, model: FrozenModel, verifier: Verifier) -> FrozenModel:
        """Returns the verified model, with predictors in the place of each mapped column."""
        if not self._maps:
            return model
        self._taken.update(model.derived)
        self._taken.update(entry for own in self._maps.values() for entry in own.values() if isinstance(entry, str))
        row = self._original.table[np.isfinite(self._original.predict_sample()).argmax()]

        def takes(name: str, value: float) -> bool:
            return verifier.takes(np.where(np.array(self._original.names) == name, value, row))

        found = [self._column(name, partial(takes, name)) for name in model.predictors() if name in self._maps]
        written = model.to_written()
        written["derived"] = {column.name: _derivation(column) for column in found} | written.get("derived", {})
        examples = (_on_predictors(example, found) for example in model.examples)
        written["examples"] = [example.to_written() for example in examples if example]
        result = ModelWithCategories.model_validate(written)
        if not result.examples or failed_example(result):
            raise FreezingError("with the predictors of its categories, it does not give the library's risks")
        sections = {"concept_sets": self._concept_sets, "predictors": self._predictors}
        result._definitions = {key: section for key, section in sections.items() if section} or {"predictors": {}}
        return result

    def _by_predictor(self, given: Mapping[str, Any] | None, argument: str) -> dict[str, Any]:
        """Takes a column by its own name, or by its predictor's."""
        names = self._original.names
        known = dict(zip(self._original.columns, names, strict=False)) | {name: name for name in names}
        if not isinstance(given, Mapping | None):
            raise FreezingError(f"`{argument}` must be a dict with an entry for each column")
        for column, entry in (given or {}).items():
            if column not in known:
                raise FreezingError(f"`{argument}` names {column!r}, which is none of its columns")
            if not isinstance(entry, Mapping):
                raise FreezingError(f"`{argument}` must have a dict for the column {column!r}")
        return {known[column]: entry for column, entry in (given or {}).items()}

    def _column(self, name: str, takes: Callable[[float], bool]) -> _Column:
        column = _Column(name, self._values(name))
        concepts: dict[Any, list[int]] = {}
        for position, (category, entry) in enumerate(self._maps[name].items(), start=1):
            value = column.values[category]
            parts = list(entry) if isinstance(entry, list | tuple | set | np.ndarray) else [entry]
            if parts and not takes(value):
                raise FreezingError(
                    f"the library refuses category number {position} in the map of its column {name!r}. "
                    "Check its spelling, or give its concepts to a category that the model knows"
                )
            if any(isinstance(part, str) and part == OTHERWISE for part in parts):
                if column.otherwise is not None:
                    raise FreezingError(f"only one category of its column {name!r} can be {OTHERWISE!r}")
                column.otherwise = value
                parts = [part for part in parts if not (isinstance(part, str) and part == OTHERWISE)]
            if len(parts) == 1 and isinstance(parts[0], str) and not parts[0].isdecimal():
                columns.check_predictors(parts)
                column.flags[parts[0]] = value
            elif len(parts) == 1 and isinstance(parts[0], Mapping):
                column.flags[self._define(name_of_category(name, category), dict(parts[0]))] = value
            elif parts:
                concepts[category] = _concept_ids(name, parts)
                self._add_concepts(column, category, concepts[category])
        listed = [concept for ids in concepts.values() for concept in set(ids)]
        if len(set(listed)) < len(listed):
            raise FreezingError(f"a concept stands for two categories of its column {name!r}. Give it to one of them")
        if bool(column.flags) == bool(column.coded_result):
            raise FreezingError(f"give the categories of its column {name!r} concepts, and all in the same way")
        if column.otherwise is None:
            self._settle_others(column, listed, takes)
        return column

    def _values(self, name: str) -> dict[Any, float]:
        given = self._maps[name]
        if text := self._original.text.get(name):
            values = {key: math.nan if pd.isna(key) else text.code_of(text.spelt(key)) for key in given}
            needed = {code for category, code in text.codes.items() if category not in text.fillers}
        else:
            if not all(key is None or isinstance(key, numbers.Real | np.bool_) for key in given):
                raise FreezingError(f"its column {name!r} holds numbers, so the categories in its map must be numbers")
            values = {key: math.nan if key is None else float(key) for key in given}
            recorded = self._original.table[:, self._original.names.index(name)]
            needed = set(recorded[~np.isnan(recorded)].tolist())
        if lacking := needed - set(values.values()):
            raise FreezingError(
                f"the map of its column {name!r} lacks {counted(len(lacking), 'category', 'categories')} of the sample "
                "or the model. List every one, with [] for one that no concept stands for"
            )
        return values

    def _add_concepts(self, column: _Column, category: Any, ids: list[int]) -> None:
        template = self._template(column.name)
        value = column.values[category]
        if template.get("results") is ...:
            if column.coded_result is None:
                column.coded_result = self._define(f"{column.name[:60]}_result", template | {"results": {}})
            if not math.isnan(value):
                self._predictors[column.coded_result]["results"] |= dict.fromkeys(ids, value)
            return
        name = self._define(name_of_category(column.name, category), {})
        # The first key is the kind of record, which takes a concept set. A filter takes the ids themselves.
        takes_a_set = next(iter(template.values())) is ... or template.get("source") is ...
        if takes_a_set:
            self._concept_sets[name] = {"include": ids}
        self._predictors[name] = _filled_in(template, name if takes_a_set else ids)
        column.flags[name] = value

    def _settle_others(self, column: _Column, listed: list[int], takes: Callable[[float], bool]) -> None:
        """Says what a patient of no listed category gets: another concept is unseen, and none is missing."""
        text = self._original.text.get(column.name)
        takes_unseen = text is not None and text.may_be_unseen and takes(UNSEEN)
        if takes(math.nan):
            column.otherwise = math.nan
        elif takes_unseen:
            column.otherwise = UNSEEN
        else:
            raise FreezingError(
                f"the library has no risk for a patient in none of the categories of its column {column.name!r}, and "
                f"sites will have some. Say which category they count as, as in 'first': [8507, {OTHERWISE!r}]"
            )
        if takes_unseen and listed and list(template := self._template(column.name)) == ["person"]:
            name = self._define(f"{column.name[:60]}_unlisted", _filled_in(template, {"not_ids": sorted({0, *listed})}))
            column.flags[name] = UNSEEN

    def _template(self, name: str) -> Written:
        template = self._templates.get(name)
        if template is None and name.lower() in _TRAITS:
            return {"person": {_TRAITS[name.lower()]: ...}}
        if template is None or _filled_in(template, None) == template:
            raise FreezingError(
                f"say where sites record its column {name!r}, with ... in the place of the concepts, as in "
                f"recorded_as={{{name!r}: {{'condition': ..., 'days': [-365, -1]}}}}"
            )
        return dict(template)

    def _define(self, hint: str, definition: Written) -> str:
        name = new_name(hint, self._taken)
        self._predictors[name] = definition
        return name


def _concept_ids(name: str, parts: list[Any]) -> list[int]:
    if any(isinstance(part, bool) or not str(part).isdecimal() for part in parts):
        raise FreezingError(
            f"in the map of its column {name!r}, expected concept ids, a predictor, its name, or {OTHERWISE!r}"
        )
    return [int(part) for part in parts]


def _filled_in(template: Any, concepts: Any) -> Any:
    if isinstance(template, Mapping):
        return {key: _filled_in(part, concepts) for key, part in template.items()}
    return concepts if template is ... else template


def _derivation(column: _Column) -> Written:
    assert column.otherwise is not None
    if column.coded_result is None:
        values = [None if math.isnan(value) else value for value in (*column.flags.values(), column.otherwise)]
        return {"first_of": list(column.flags), "values": values[:-1], "otherwise": values[-1]}
    if math.isnan(column.otherwise):
        return {"sum": {column.coded_result: 1.0}}
    return {"fill": column.coded_result, "value": column.otherwise}


def _on_predictors(example: Example, found: list[_Column]) -> Example | None:
    """Writes a test vector as a site would have it. Returns None if no patient can have its categories."""
    predictors = dict(example.predictors)
    for column in found:
        value = predictors.pop(column.name)
        number = math.nan if value is None else value
        is_the_rest = np.array_equal(number, column.otherwise or 0, equal_nan=True)
        if column.coded_result:
            if value is None and not is_the_rest:
                return None
            predictors[column.coded_result] = value
            continue
        flags = [name for name, own in column.flags.items() if np.array_equal(own, number, equal_nan=True)]
        if not flags and not is_the_rest:
            return None
        predictors |= dict.fromkeys(flags[:1], 1.0)
    return example.model_copy(update={"predictors": predictors})
