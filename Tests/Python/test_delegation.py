"""What Kiln leaves to DuckDB, and how it says so."""

import contextlib

import kiln
from harness import ConnectionTest

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")

# Too far apart for a lookup of each value. Each involves both tables.
ARGUMENTS = {
    "BOOLEAN": "(i + j) % 3 = 0",
    "VARCHAR": "word || tag",
    "DATE": "DATE '2020-02-28' + (i * 97 + j)::INTEGER",
    "TIME": "TIME '01:02:03' + to_minutes(i * 61 + j)",
    "TIMESTAMP": "TIMESTAMP '2020-02-28 01:02:03' + to_hours(i * 997 + j)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ '2020-02-28 01:02:03+00' + to_hours(i * 997 + j)",
    "INTERVAL": "to_hours(i * 7 + j)",
    "FLOAT": "((coalesce(i, 3) + j + 1) / 64)::FLOAT",
    "DOUBLE": "(coalesce(i, 3) + j + 1) / 64",
    **{sign + name: f"((i + j) % 9 + 1)::{sign}{name}" for name in INTEGERS for sign in ("", "U")},
    "DECIMAL": "((i + j) / 8)::DECIMAL(9, 3)",
    "TIMESTAMP_NS": "make_timestamp_ns(i * 99999999997 + j)",
    "TIME WITH TIME ZONE": "(TIME '01:02:03' + to_minutes(i * 61 + j))::TIMETZ",
    "BIT": "(i + j)::TINYINT::BIT",
    "BIGNUM": "(i - j)::BIGNUM",
    "BLOB": "encode(word || tag)",
    "UUID": "md5(word || tag)::UUID",
    "JSON": "json_object('a', [i, j], word, tag)",
    "STRUCT": "{'a': i, 'b': tag}",
    "MAP(K, V)": "map([word], [j])",
    "FLOAT[ANY]": "array_value(coalesce(i, 0), j + 1, 2)::FLOAT[3]",
    "DOUBLE[ANY]": "array_value(coalesce(i, 0), j + 1, 2)::DOUBLE[3]",
    "T[][]": "[[i, j], [j]]",
    **dict.fromkeys(("ANY", "T", "V"), "i + j"),
    "K": "word",
}
ARGUMENTS |= {f"{name}[]": f"[{value}, {value}]" for name, value in ARGUMENTS.items()}
ARGUMENTS |= {"LAMBDA": "lambda x: x > j", "ANY[]": "[i, j, 3]", "T[]": "[i, j, 3]"}

# What is tried in turn for the arguments that must be constants.
CONSTANTS = {
    "VARCHAR": [
        "'a'",
        "'year'",
        "'%Y'",
        "'ASC NULLS LAST'",
        "'UTC'",
        "'sum'",
        "'DESC'",
        '\'{"a": "JSON"}\'',
    ],
    "DOUBLE": ["0.3"],
    "FLOAT": ["0.3"],
    "DOUBLE[]": ["[0.3, 0.6]"],
    "FLOAT[]": ["[0.3, 0.6]"],
    "VARCHAR[]": ["['a']"],
    "INTEGER": ["2"],
    "BIGINT": ["2"],
    "BOOLEAN": ["true"],
    "INTERVAL": ["INTERVAL 5 HOUR"],
}

# For functions whose types do not say what they need.
LIST, PAIR, MAP = "[i, j, 3]", "{'a': i, 'b': j}", "map([word], [j])"
SPECIAL = {
    "aggregate array_aggr array_aggregate list_aggr list_aggregate": f"{LIST}, 'sum'",
    "alias": "word",
    "json_serialize_plan": "'SELECT j FROM u'",
    "current_schemas": "true",
    "currval nextval": "'numbers'",
    "setseed": "(coalesce(i, 0) + j) / 100",  # DuckDB checks the bytes beneath a NULL.
    "sleep_ms": "(coalesce(i, 0) + j) // 40",
    "array_cross_product": f"{ARGUMENTS['FLOAT[ANY]']}, [1, 2, 3]::FLOAT[3]",
    "array_reduce list_reduce reduce": f"{LIST}, lambda x, y: x * j + y",
    "array_select list_select": f"{LIST}, [j, 1]",
    "array_slice list_slice": f"{LIST}, j, 3",
    "array_to_json": LIST,
    "array_where list_where": f"{LIST}, [j > 2, true]",
    "array_zip list_zip": f"{LIST}, [tag]",
    "bitstring": "(j % 2)::VARCHAR, (coalesce(i, 0) + 1)::INTEGER",
    "bitstring_agg": "i + j, 0, 50",
    "cardinality": MAP,
    "constant_or_null": "1, i + j",
    "create_sort_key": "word || tag, 'ASC NULLS LAST'",
    "enum_code enum_first enum_last enum_range": "['a', 'b'][(i + j) % 2 + 1]::ENUM('a', 'b')",
    "from_base64": "base64(encode(word || tag))",
    "from_binary unbin": "bin(i + j)",
    "from_hex unhex": "hex(word || tag)",
    "json_object": "tag, i",
    "map": "[tag], [i]",
    "map_concat": "map([tag], [i]), map(['a'], [j])",
    "map_from_entries": "[(tag, i)]",
    "parse_formatted_bytes": "(i + j) || ' KiB'",
    "row_to_json struct_keys": PAIR,
    "set_bit": "(i + j)::TINYINT::BIT, j::INTEGER, 1",
    "strptime": "(2000 + i + j)::VARCHAR, '%Y'",
    "struct_concat": f"{PAIR}, {{'c': tag}}",
    "struct_contains struct_has struct_indexof struct_position": "(i, j), j",
    "struct_insert struct_update": f"{PAIR}, c := tag",
    "uuid_extract_timestamp": "('01890a5d-ac96-774b-bcce-b302099a80' || (10 + i + j))::UUID",
    "enum_range_boundary": ", ".join(["['a', 'b'][(i + j) % 2 + 1]::ENUM('a', 'b')"] * 2),
    "switch": "i + j, MAP {1: 'a', 2: 'b'}",
    "st_geomfromwkb": "st_aswkb(format('POINT({} {})', i, j)::GEOMETRY)",
    "struct_pack": "a := i, b := tag",
    "union_value": "a := i + j",
    "union_tag": "union_value(a := i + j)",
    "union_extract": "union_value(a := i + j), 'a'",
    "variant_typeof variant_normalize": "(i + j)::VARIANT",
    "variant_extract": f"{PAIR}::VARIANT, 'a'",
    "st_astext st_aswkt st_asbinary st_aswkb st_crs": "format('POINT({} {})', i, j)::GEOMETRY",
}
SPECIAL = {name: arguments for names, arguments in SPECIAL.items() for name in names.split()}

# No two runs give the same answer.
CHANGING = {"random", "uuid", "uuidv4", "gen_random_uuid", "txid_current", "transaction_timestamp"}
CHANGING |= {"now", "get_current_time", "get_current_timestamp", "today", "current_date"}
CHANGING |= {"current_localtime", "current_localtimestamp"}
CHANGING |= {"nextval", "uuidv7", "current_query_id", "current_transaction_id"}


def calls_of(name, types):
    """Ways to call a function: with no constant, and then with some."""
    if name in SPECIAL:
        yield f'"{name}"({SPECIAL[name]})'
    if not all(type_name in ARGUMENTS for type_name in types):
        return
    plain = [ARGUMENTS[type_name] for type_name in types]
    yield f'"{name}"({", ".join(plain)})'
    for kept in range(len(types)) if len(types) > 1 else ():
        for turn in range(len(CONSTANTS["VARCHAR"])):
            choices = [CONSTANTS.get(t, [value]) for t, value in zip(types, plain, strict=True)]
            choices[kept] = [plain[kept]]
            yield f'"{name}"({", ".join(each[turn % len(each)] for each in choices)})'


class DelegationTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.db.sql(
            """CREATE TABLE t AS SELECT nullif(i, 7) AS i, i % 5 AS g, 'wörd ' || i AS word
               FROM range(40) r(i);
               CREATE SEQUENCE numbers;
               SELECT nextval('numbers');
               CREATE TABLE u AS SELECT j, j AS g, ' Tag' || j AS tag FROM range(5) r(j)"""
        )

    def test_a_result_names_what_was_delegated(self) -> None:
        query = "SELECT g, max(jaccard(word, tag)) FROM t JOIN u USING (g) GROUP BY g"
        for _ in range(2):
            result = self.db.sql(query)
            self.assertEqual((result.native, result.delegated), (True, ["jaccard(word, tag)"]))
        self.assertIn("delegate jaccard(word, tag) to DuckDB", self.db.explain(query))
        with self.assertRaisesRegex(kiln.UnsupportedError, "jaccard"):
            self.db.sql(query, executor="strict")
        self.assertEqual(self.db.sql("SELECT max(word) FROM t", executor="strict").delegated, [])

    def test_an_effect_happens_once_for_each_row_that_reaches_it(self) -> None:
        numbered = "(SELECT nextval('s') AS id, * FROM t)"
        for query in [
            "SELECT nextval('s'), i FROM t WHERE i > 30",
            "SELECT nextval('s') * 2, i FROM t WHERE i > 30 ORDER BY i DESC",
            f"SELECT id, tag FROM {numbered} JOIN u ON i % 3 > j WHERE id % 2 = 0 ORDER BY ALL",
            "SELECT coalesce(i, -nextval('s')), if(g = 0, nextval('s'), 0) FROM t WHERE g > 0",
            "SELECT sum(nextval('s') + nextval('s')), max(nextval('s') > 0) FROM t",
            "SELECT i, jaccard(word, 'w' || nextval('s')) FROM t",
            f"SELECT count(*) FROM {numbered}",
            f"WITH n AS {numbered} SELECT sum(a.id * b.id) FROM n a JOIN n b USING (g)",
        ]:
            answers = []
            for executor in ("duckdb", "native", "native"):
                self.db.sql("CREATE OR REPLACE TEMP SEQUENCE s START 10 INCREMENT 3")
                rows = self.db.sql(query, executor=executor).fetchall()
                answers.append((rows, self.db.sql("SELECT nextval('s')").fetchall()))
            self.assertEqual(answers[1:], answers[:1] * 2, query)

    def test_between_takes_one_number_for_each_row(self) -> None:
        self.db.sql("CREATE TEMP SEQUENCE s")
        result = self.db.sql(
            """SELECT count_if(nextval('s') BETWEEN 3 AND 30)
               FROM (SELECT i FROM t JOIN u USING (g) GROUP BY i)"""
        )
        self.assertEqual(result.fetchall(), [(28,)])
        self.assertEqual(self.db.sql("SELECT currval('s')").fetchall(), [(40,)])

    def test_a_write_numbers_the_rows_of_a_native_query(self) -> None:
        self.db.sql("CREATE TABLE many AS SELECT i // 100 AS k, i % 5 AS g FROM range(300000) r(i)")
        self.db.sql("BEGIN; CREATE SEQUENCE s")
        result = self.db.sql(
            """CREATE TABLE numbered AS SELECT nextval('s') AS id, k, max(tag)
               FROM many JOIN u USING (g) GROUP BY k"""
        )
        self.db.sql("COMMIT")
        self.assertEqual((result.native, result.delegated), (True, ["nextval('s')"]))
        self.assert_both(
            "SELECT count(DISTINCT id), min(id), max(id) FROM numbered", [(3000, 1, 3000)]
        )
        with self.assertRaisesRegex(kiln.UnsupportedError, "nextval"):
            self.db.sql("SELECT nextval('s') FROM t", executor="strict")

    def test_a_pivot_keeps_the_users_threshold(self) -> None:
        self.db.sql("SET pivot_filter_threshold = 3")
        self.assertTrue(self.db.sql("PIVOT t ON g USING count(*)").native)
        self.assert_both("SELECT current_setting('pivot_filter_threshold')", [(3,)])

    def answer_of_duckdb(self, name, types, kind):
        """A query that calls the function, and its rows; nothing if DuckDB takes no such call."""
        for value in dict.fromkeys(calls_of(name, types)):
            text = f"replace({value}::VARCHAR, '-nan', 'nan')"
            query = f"""SELECT i, {f"max({text})" if kind == "scalar" else text}
                        FROM t JOIN u USING (g) GROUP BY i ORDER BY i"""
            with contextlib.suppress(kiln.Error):
                return query, self.db.sql(query, executor="duckdb").fetchall()
        return None, None

    def test_every_function_gives_duckdbs_answer(self) -> None:
        self.db.sql("SET TimeZone = 'America/New_York'")
        overloads = self.db.sql(
            """SELECT DISTINCT function_name, if(varargs IS NULL, parameter_types,
                 list_append(parameter_types, varargs)) AS types, function_type
               FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate')
               AND function_name[:2] <> '__' ORDER BY function_name = 'setseed', 1, 2"""
        ).fetchall()
        called, wrong, fell_back = set(), [], {}
        for name, types, kind in overloads:
            if name == "approx_quantile" and "TIME WITH TIME ZONE" in types:
                continue  # DuckDB's answer is off even for one value.
            query, expected = self.answer_of_duckdb(name, types, kind)
            if query is None:
                continue
            called.add(name)
            result = self.db.sql(query)
            if not result.native:
                fell_back[name] = result.fallback_reason
            elif name in CHANGING:
                self.assertEqual(len(result.fetchall()), len(expected))
            elif (rows := result.fetchall()) != expected:
                wrong.append(
                    (name, types, [p for p in zip(rows, expected, strict=True) if p[0] != p[1]][:1])
                )

        self.assertEqual(wrong, [])
        # Its value is what DuckDB's optimizer knows, in DuckDB's plan of the query.
        self.assertEqual(fell_back.keys(), {"stats"}, fell_back)
        self.assertGreater(len(called), 600)


class DelegationOnGpuTest(DelegationTest):
    target = "gpu"
