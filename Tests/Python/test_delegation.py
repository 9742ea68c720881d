"""What Kiln leaves to DuckDB, and how it says so."""

import kiln
from harness import ConnectionTest

# Too far apart for a lookup of each value. Each involves both tables.
ARGUMENTS = {
    "BOOLEAN": "(i + j) % 3 = 0",
    "VARCHAR": "word || tag",
    "DATE": "DATE '2020-02-28' + (i * 97 + j)::INTEGER",
    "TIME": "TIME '01:02:03' + to_minutes(i * 61 + j)",
    "TIMESTAMP": "TIMESTAMP '2020-02-28 01:02:03' + to_hours(i * 997 + j)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ '2020-02-28 01:02:03+00' + to_hours(i * 997 + j)",
    "INTERVAL": "to_hours(i * 7 + j)",
    "FLOAT": "((i + j) / 64)::FLOAT",
    "DOUBLE": "(i + j) / 64",
    **{
        name: f"((i + j) % 9 + 1)::{name}"
        for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "UINTEGER", "UBIGINT")
    },
}


class DelegationTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.db.sql(
            """CREATE TABLE t AS SELECT nullif(i, 7) AS i, i % 5 AS g, 'wörd ' || i AS word
               FROM range(40) r(i);
               CREATE TABLE u AS SELECT j, j AS g, ' Tag' || j AS tag FROM range(5) r(j)"""
        )

    def test_a_result_names_what_was_delegated(self) -> None:
        query = "SELECT g, max(levenshtein(word, tag)) FROM t JOIN u USING (g) GROUP BY g"
        for _ in range(2):
            result = self.db.sql(query)
            self.assertEqual((result.native, result.delegated), (True, ["levenshtein(word, tag)"]))
        self.assertIn("delegate levenshtein(word, tag) to DuckDB", self.db.explain(query))
        with self.assertRaisesRegex(kiln.UnsupportedError, "levenshtein"):
            self.db.sql(query, executor="strict")
        self.assertEqual(self.db.sql("SELECT max(word) FROM t", executor="strict").delegated, [])

    def test_every_function_of_native_types_gives_duckdbs_answer(self) -> None:
        self.db.sql("SET TimeZone = 'America/New_York'")
        overloads = self.db.sql(
            """SELECT DISTINCT function_name, parameter_types, function_type FROM duckdb_functions()
               WHERE function_type IN ('scalar', 'aggregate') AND stability = 'CONSISTENT'
               AND parameters <> [] ORDER BY ALL"""
        ).fetchall()
        delegated, wrong, fell_back = 0, [], set()
        for name, types, kind in overloads:
            if not all(type_name in ARGUMENTS for type_name in types):
                continue
            value = f'"{name}"({", ".join(ARGUMENTS[type_name] for type_name in types)})'
            text = f"replace({value}::VARCHAR, '-nan', 'nan')"
            query = f"""SELECT i, {f"max({text})" if kind == "scalar" else text}
                        FROM t JOIN u USING (g) GROUP BY i ORDER BY i"""
            try:
                expected = self.db.sql(query, executor="duckdb").fetchall()
            except kiln.Error:
                continue  # It wants a constant, or other values.
            result = self.db.sql(query)
            delegated += bool(result.delegated)
            if not result.native:
                fell_back.add("icu_collate" if name.startswith("icu_collate") else name)
            elif result.delegated and result.fetchall() != expected:
                wrong.append(value)
        self.assertEqual(wrong, [])
        self.assertGreater(delegated, 150)
        # These keep a state from their binding, which a plan does not show, or ask the catalog.
        self.assertEqual(fell_back, {"icu_collate", "equi_width_bins", "json_serialize_plan"})


class DelegationOnGpuTest(DelegationTest):
    target = "gpu"
