"""Times `coordinator concepts` on a simulated Athena download, whose largest size is that of the real one."""

import duckdb

from benchmarks.timing import BIN, timed

# Names have 3 to 10 made-up words, of which a few are common. As in Athena, a third of them end in a dose form.
_NAME = """
    concat_ws(' ', list_aggr(
        [translate(left(md5((floor(pow(30000, hash(id, place, {seed}) % 9973 / 9973)))::VARCHAR), 4 + place % 5),
            '0123456789', 'ilmnoprstu') FOR place IN range(3 + id % 8)], 'string_agg', ' '),
        CASE WHEN id % 3 = 0 THEN (id % 500) || ' MG Oral Tablet' WHEN id % 5003 = 0 THEN '"heart failure' END)
"""
_VALIDITY = "19700101 AS valid_start_date, 20991231 AS valid_end_date, NULL AS invalid_reason"
_TABLES = {
    "CONCEPT": f"""SELECT id AS concept_id, {_NAME} AS concept_name, ['Drug', 'Condition'][1 + id % 2] AS domain_id,
        ['RxNorm', 'ICD10CM'][1 + id % 2] AS vocabulary_id, 'Class' AS concept_class_id,
        ['S', NULL][1 + id % 2] AS standard_concept, 'C' || id // 100 || '.' || id % 100 AS concept_code, {_VALIDITY}
        FROM range({{concepts}}) AS ids(id)""",
    "CONCEPT_SYNONYM": f"""SELECT id - {{concepts}} AS concept_id, {_NAME} AS concept_synonym_name
        FROM range({{concepts}}, {{concepts}} * 4 // 3) AS ids(id)""",
    "CONCEPT_RELATIONSHIP": f"""SELECT id AS concept_id_1, id - id % 2 AS concept_id_2, 'Maps to' AS relationship_id,
        {_VALIDITY} FROM range({{concepts}}) AS ids(id)""",
}
_SEARCHES = {
    "indexing": "heart",
    "rare words": "failure heart",
    "words that a third of all names have": "oral tablet",
    "a code": "C234.57",
    "an id": "40001",
}


def search(table, folder, seed, factor):
    concepts = factor * 60_000
    athena = folder / "athena"
    athena.mkdir()
    for name, query in _TABLES.items():
        rows = query.format(seed=seed, concepts=concepts)
        duckdb.execute(f"COPY ({rows}) TO ? (DELIMITER '\t', QUOTE '')", [f"{athena / name}.csv"])
    for job, text in _SEARCHES.items():
        cost = timed(BIN / "coordinator", "concepts", text, "--vocabulary", athena, XDG_CACHE_HOME=folder)
        assert "include:" in cost.out
        table.row(f"`concepts`, {job}", f"{concepts:,} concepts", cost)
