"""Substrait plans against DuckDB's SQL, and DataFusion's against its own answers."""

import datetime
import json
import math
from decimal import Decimal

import kiln
import kiln.adbc
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest, needs
from substrait_plans import (
    DATE,
    FP64,
    I8,
    I32,
    I64,
    ONE_ROW,
    STRING,
    aggregate,
    call,
    cast,
    decimal_type,
    exists,
    field,
    function,
    join,
    literal,
    plan,
    read,
    scalar,
    select,
    set_of,
    sorts,
    subquery,
    top,
    value,
    where,
)

T = read("t", a=I32, b=I32, s=STRING)
U = read("u", x=I32, y=I32)
TABLES = """
    CREATE TABLE t AS SELECT nullif(i % 7, 6)::INTEGER AS a, i::INTEGER AS b,
      ['x', 'yy', NULL, 'zé%'][i % 4 + 1] AS s, (i * 1.37 - 20)::DECIMAL(9,2) AS d, i / 8 AS f,
      DATE '2023-12-20' + 11 * i::INTEGER AS day,
      TIMESTAMP '2024-02-28' + INTERVAL (i * 4001) SECOND AS seen
    FROM range(30) r(i);
    CREATE TABLE u AS SELECT nullif(i % 5, 3)::INTEGER AS x, nullif(i * 3 % 11, 4)::INTEGER AS y
    FROM range(12) r(i)"""


def equal(a, b):
    return call("equal", a, b)


class SubstraitTest(ConnectionTest):
    def setUp(self):
        super().setUp()
        self.db.sql(TABLES)

    def rows(self, rel, **more):
        return self.db.substrait(plan(rel, **more), executor="strict").fetchall()

    def values(self, *expressions):
        return list(self.rows(select(ONE_ROW, 0, *expressions))[0])

    def assert_as_sql(self, rel, sql):
        with self.subTest(sql):
            self.assertCountEqual(self.rows(rel), self.db.sql(sql, executor="duckdb").fetchall())

    def test_arithmetic_has_the_specifications_types(self):
        a, b = Decimal("-10.00"), Decimal("3.0")
        formulas = [call(name, a, b) for name in ("add", "multiply", "divide", "modulus")]
        formulas += [
            call("divide", a, b, returns=decimal_type(5, 1)),
            call("divide", -7, 2),
            call("round", Decimal("9.95"), 1),
        ]
        result = self.db.substrait(plan(select(ONE_ROW, 0, *formulas)))
        self.assertEqual(
            result.types,
            [f"DECIMAL({size})" for size in ("5,2", "7,3", "10,6", "3,2", "5,1")]
            + ["INTEGER", "DECIMAL(4,2)"],
        )
        self.assertEqual(
            list(map(str, result.fetchall()[0])),
            ["-7.00", "-30.000", "-3.333333", "-1.00", "-3.3", "-3", "10.00"],
        )
        measures = [function(name, field(1)) for name in ("sum", "avg", "median", "count")]
        result = self.db.substrait(plan(aggregate(T, [], *measures)))
        self.assertEqual(result.types, ["BIGINT", "INTEGER", "INTEGER", "BIGINT"])
        self.assertEqual(result.fetchall(), [(435, 14, 14, 30)])

    def test_options_are_followed(self):
        self.db.sql("SET TimeZone = 'America/Lima'")
        most = literal(i8=127)
        cases = [
            (call("add", most, most, overflow="SILENT"), -2),
            (call("add", most, most, overflow="UNHEARD_OF SATURATE"), 127),
            (call("negate", literal(i8=-128), overflow="SATURATE"), 127),
            (call("divide", 1, 0, on_division_by_zero="NULL"), None),
            (call("divide", 1.0, 0.0), math.inf),
            (call("modulus", -7, 3, division_type="FLOOR"), 2),
            (call("ln", 0.0, on_log_zero="MINUS_INFINITY"), -math.inf),
            (call("ln", -1.0, on_domain_error="NULL"), None),
            (call("round", 2.59, 1, rounding="TRUNCATE"), 2.5),
            (call("shift_left", 3, 31), -(2**31)),
            (call("substring", "abcd", -1, 3, negative_start="LEFT_OF_BEGINNING"), "a"),
            (call("substring", "abcd", -1, 3, negative_start="WRAP_FROM_END"), "d"),
            (call("concat", "a", literal(null=STRING), "b", null_handling="ACCEPT_NULLS"), None),
            (call("concat", "a", literal(null=STRING), "b", null_handling="IGNORE_NULLS"), "ab"),
            (call("like", "Ab", "a%", case_sensitivity="CASE_INSENSITIVE"), True),
            (call("least", 1, literal(null=I32)), None),
            (call("between", 1, literal(null=I32), 0), None),
            (call("extract", ("MONTH",), ("ZERO",), literal(date=40)), 1),
            (call("extract", ("SUNDAY_DAY_OF_WEEK",), ("ONE",), literal(date=3)), 1),
            (cast("x", I32, "RETURN_NULL"), None),
            (cast("abc", {"varchar": {"length": 2}}, "RETURN_NULL"), None),
            (cast(-2.7, I32), -2),
            (cast(literal(timestampTz=0), DATE), datetime.date(1970, 1, 1)),
            (
                call(
                    "extract",
                    ("SECOND",),
                    literal(precisionTimestamp={"precision": 9, "value": -1}),
                ),
                59,
            ),
            (call("like", "abc", "ab%"), True),
            (call("like", "abc", "_c%"), False),
        ]
        self.assertEqual(self.values(*(case for case, _ in cases)), [right for _, right in cases])
        for failing in (
            call("add", most, most),
            call("divide", 1, 0),
            call("sqrt", -1.0, on_domain_error="ERROR"),
            cast(300, I8),
            call("divide", Decimal(1), Decimal(0)),
        ):
            self.assertRaises(kiln.ExecutionError, self.values, failing)

    def test_literals(self):
        moment = datetime.datetime(1970, 1, 1, 0, 0, 1, 500000)
        cases = [
            (literal(fp32=0.5), 0.5),
            (literal(i64="-9223372036854775808"), -(2**63)),
            (literal(varChar={"value": "é", "length": 3}), "é"),
            (literal(binary="AP8"), b"\0\xff"),
            (literal(precisionTimestamp={"precision": 3, "value": 1500}), moment),
            (literal(timestamp=1500000), moment),
            (literal(precisionTime={"precision": 3, "value": 1500}), moment.time()),
            (
                literal(intervalDayToSecond={"days": 1, "precision": 3, "subseconds": 2}),
                datetime.timedelta(1, 0, 2000),
            ),
            (
                cast(literal(uuid="/wAAAAAAAAAAAAAAAAAAAQ=="), STRING),
                "ff000000-0000-0000-0000-000000000001",
            ),
            (literal(list={"values": [{"i32": 1}, {"null": I32}]}), [1, None]),
            (literal(emptyList={"type": DATE}), []),
            (
                literal(map={"keyValues": [{"key": {"string": "k"}, "value": {"i32": 1}}]}),
                {"k": 1},
            ),
        ]
        self.assertEqual(self.values(*(case for case, _ in cases)), [right for _, right in cases])

    def test_nested_values(self):
        self.db.sql("CREATE TABLE n AS SELECT {p: b, q: [a, b]} AS c FROM t WHERE b = 9")
        table = read("n", c={"struct": {"types": [I32, {"list": {"type": I32}}]}})
        table["read"]["baseSchema"]["names"] += ["p", "q"]
        items = field(0, child={"structField": {"field": 1}})
        last = field(
            0, child={"structField": {"field": 1, "child": {"listElement": {"offset": -1}}}}
        )
        item = {
            "selection": {"directReference": {"structField": {}}, "lambdaParameterReference": {}}
        }
        plus = {"lambda": {"parameters": {"types": [I32]}, "body": call("add", item, last)}}
        rel = select(
            table,
            1,
            field(0),
            {"nested": {"struct": {"fields": [last]}}},
            call("transform", items, plus),
        )
        self.assertEqual(
            self.rows(rel, names=["one", "v", "w", "two", "z", "three"]),
            [({"v": 9, "w": [2, 9]}, {"z": 9}, [11, 18])],
        )

    def test_joins(self):
        on = call("and", equal(field(0), field(3)), call("lt", field(4), field(1)))
        for kind, word in {
            "INNER": "",
            "LEFT": "LEFT",
            "RIGHT": "RIGHT",
            "OUTER": "FULL",
            "LEFT_SEMI": "SEMI",
            "LEFT_ANTI": "ANTI",
        }.items():
            self.assert_as_sql(
                join(T, U, kind, on),
                f"FROM (SELECT a, b, s FROM t) {word} JOIN u ON a = x AND y < b",
            )
        self.assert_as_sql(join(T, U, "RIGHT_ANTI", on), "FROM u ANTI JOIN t ON a = x AND y < b")
        same = equal(field(0), field(4))
        self.assert_as_sql(
            join(T, U, "LEFT_MARK", same), "SELECT a, b, s, a IN (SELECT y FROM u) FROM t"
        )
        self.assert_as_sql(
            join(T, U, "RIGHT_MARK", same), "SELECT *, y IN (SELECT a FROM t) FROM u"
        )
        self.assert_as_sql(
            join(T, U, "LEFT", same, postJoinFilter=call("is_null", field(3))),
            "FROM (SELECT a, b, s FROM t) LEFT JOIN u ON a = y WHERE x IS NULL",
        )
        key = {
            "left": field(0)["selection"],
            "right": field(1)["selection"],
            "comparison": {"simple": 2},
        }
        self.assert_as_sql(
            {"hashJoin": {"left": T, "right": U, "type": "JOIN_TYPE_RIGHT", "keys": [key]}},
            "FROM (SELECT a, b, s FROM t) RIGHT JOIN u ON a IS NOT DISTINCT FROM y",
        )
        self.assertRaises(kiln.ExecutionError, self.rows, join(T, U, "LEFT_SINGLE", on))

    def test_sets(self):
        inputs = select(T, 3, field(0)), select(U, 2, field(0)), select(U, 2, field(1))
        for operation, sql in {
            "UNION_ALL": "{} UNION ALL {} UNION ALL {}",
            "UNION_DISTINCT": "{} UNION {} UNION {}",
            "MINUS_PRIMARY": "{} EXCEPT {} EXCEPT {}",
            "MINUS_PRIMARY_ALL": "{} EXCEPT ALL {} EXCEPT ALL {}",
            "MINUS_MULTISET": "{} EXCEPT ({} INTERSECT {})",
            "INTERSECTION_PRIMARY": "{} INTERSECT ({} UNION {})",
            "INTERSECTION_MULTISET": "{} INTERSECT {} INTERSECT {}",
            "INTERSECTION_MULTISET_ALL": "{} INTERSECT ALL {} INTERSECT ALL {}",
        }.items():
            self.assert_as_sql(
                set_of(operation, *inputs),
                sql.format("SELECT a FROM t", "SELECT x FROM u", "SELECT y FROM u"),
            )

    def test_groupings(self):
        joined = {
            **function("string_agg", field(2), "+"),
            "sorts": sorts((field(1), "DESC_NULLS_LAST")),
        }
        different = {**function("count", field(2)), "invocation": "AGGREGATION_INVOCATION_DISTINCT"}
        none = {"measure": function("sum0", field(1)), "filter": value(False)}
        self.assert_as_sql(
            aggregate(T, [field(0)], joined, different, none),
            "SELECT a, string_agg(s, '+' ORDER BY b DESC), count(DISTINCT s), 0 FROM t GROUP BY a",
        )
        self.assert_as_sql(
            aggregate(T, [field(0), field(2)], function("max", field(1)), sets=[[1], [0, 1], []]),
            "SELECT a, s, max(b), [1, 9, 0, 2][grouping(a, s) + 1]"
            " FROM t GROUP BY GROUPING SETS (s, (a, s), ())",
        )

    def test_a_window_relation(self):
        frame = {
            "boundsType": "BOUNDS_TYPE_RANGE",
            "lowerBound": {"preceding": {"offset": 7}},
            "upperBound": {"currentRow": {}},
        }
        functions = [
            {**function("sum", field(1)), **frame},
            function("lag", field(2), 1, "-"),
            function("max", field(1)),
        ]
        rel = {
            "input": T,
            "windowFunctions": functions,
            "partitionExpressions": [field(0)],
            "sorts": sorts((field(1), "DESC_NULLS_LAST")),
        }
        self.assert_as_sql(
            {"window": rel},
            "SELECT a, b, s, sum(b) OVER (w RANGE 7 PRECEDING), lag(s, 1, '-')"
            " OVER w, max(b) OVER (PARTITION BY a)"
            " FROM t WINDOW w AS (PARTITION BY a ORDER BY b DESC)",
        )

    def test_subqueries_that_read_the_outer_row(self):
        a, b = field(0, 1), field(1, 1)
        own = where(U, equal(field(0), a))
        ys = select(own, 2, field(1))
        below = where(U, call("lt", field(1), b))
        every = {
            "reductionOp": "REDUCTION_OP_ALL",
            "comparisonOp": "COMPARISON_OP_GT",
            "left": field(1),
            "right": ys,
        }
        inmost = where(
            T, call("and", equal(field(1), field(1, 1)), call("gt", field(1), field(0, 2)))
        )
        ranked = select(
            own,
            2,
            {"windowFunction": {**function("rank"), "sorts": sorts((field(1), "ASC_NULLS_LAST"))}},
        )

        def count(rel):
            return scalar(aggregate(rel, [], function("count")))

        for expression, sql in [
            (exists(own), "EXISTS (FROM u WHERE x = a)"),
            (count(own), "(SELECT count(*) FROM u WHERE x = a)"),
            (
                call(
                    "add",
                    field(1),
                    scalar(aggregate(below, [], function("max", call("add", field(1), a)))),
                ),
                "b + (SELECT max(y + a) FROM u WHERE y < b)",
            ),
            (
                subquery(inPredicate={"needles": [field(1)], "haystack": ys}),
                "b IN (SELECT y FROM u WHERE x = a)",
            ),
            (subquery(setComparison=every), "b > ALL (SELECT y FROM u WHERE x = a)"),
            (
                scalar(top(ys, 1, (field(0), "DESC_NULLS_LAST"))),
                "(SELECT y FROM u WHERE x = a ORDER BY y DESC LIMIT 1)",
            ),
            (
                count(aggregate(below, [field(0)])),
                "(SELECT count(*) FROM (SELECT DISTINCT x FROM u WHERE y < b))",
            ),
            (
                count(set_of("MINUS_PRIMARY", U, below)),
                "(SELECT count(*) FROM (FROM u EXCEPT FROM u WHERE y < b))",
            ),
            (
                count(join(own, below, "OUTER", equal(field(1), field(3)))),
                "(SELECT count(*) FROM u WHERE x = a OR y < b)",
            ),
            (
                count(join(U, own, "LEFT_ANTI", equal(field(1), field(3)))),
                "(SELECT count(*) FROM u WHERE y IS NULL OR y NOT IN (SELECT y FROM u"
                " WHERE x = a AND y NOTNULL))",
            ),
            (
                count(where(U, exists(inmost))),
                "(SELECT count(*) FROM u WHERE EXISTS (FROM t i WHERE i.b = y AND i.b > t.a))",
            ),
            (
                scalar(aggregate(ranked, [], function("sum", field(0)))),
                "(SELECT sum(r) FROM (SELECT rank() OVER (ORDER BY y) AS r FROM u WHERE x = a))",
            ),
        ]:
            self.assert_as_sql(select(T, 3, field(1), expression), f"SELECT b, {sql} FROM t")
        self.assert_as_sql(
            where(T, call("not", exists(own))), "SELECT a, b, s FROM t ANTI JOIN u ON x = a"
        )
        pairs = subquery(inPredicate={"needles": [field(0), field(1)], "haystack": U})
        self.assert_as_sql(
            select(T, 3, field(1), pairs),
            "SELECT b, CASE WHEN EXISTS (FROM u WHERE x = a AND y = b) THEN true"
            " WHEN NOT EXISTS (FROM u WHERE (x = a AND y = b) IS NULL) THEN false END FROM t",
        )
        ordered = select(top(T, 3, (field(1), "DESC_NULLS_LAST")), 3, field(1), count(own))
        self.assertEqual(self.rows(ordered), [(29, 3), (28, 3), (27, 0)])

    def test_references_and_parameters(self):
        def parameter(number):
            return {"dynamicParameter": {"type": I32, "parameterReference": number}}

        again = {"reference": {"subtreeOrdinal": 0}}
        last = top(where(T, call("lt", field(1), parameter(0))), 2, (field(1), "DESC_NULLS_LAST"))
        bound = [{"parameterAnchor": 1, "value": {"i32": 100}}]
        both = select(
            {"cross": {"left": again, "right": again}},
            6,
            call("add", field(1), parameter(1)),
            field(4),
        )
        for limit in (9, 20):
            rows = self.db.substrait(plan(last, both, parameterBindings=bound), [limit]).fetchall()
            self.assertCountEqual(
                rows, [(limit + 100 - i, limit - j) for i in (1, 2) for j in (1, 2)]
            )
        with self.assertRaisesRegex(kiln.InputError, "has 2 parameters, but got 0"):
            self.db.substrait(plan(last, both))
        with self.assertRaisesRegex(kiln.InputError, "refers to itself"):
            self.db.substrait(plan(again, again))

    def test_tables_are_those_of_sql(self):
        def total(table, column="v"):
            return plan(
                aggregate(
                    read(table, **{column: I64, "unused": {"userDefined": {}}}),
                    [],
                    function("sum", field(0)),
                ),
            ) | {
                "extensions": [
                    {"extensionType": {"name": "point"}},
                    *plan(function("sum"))["extensions"],
                ]
            }

        frame = pyarrow.table({"v": [1, 2]})
        pyarrow.parquet.write_table(frame, self.folder / "p.parquet")
        (self.folder / "c.csv").write_text("v\n1\n2\n")
        self.db.register("p", self.folder / "p.parquet")
        self.db.register("c", self.folder / "c.csv")
        self.db.register('odd "name"; --', frame)
        self.db.sql("CREATE SCHEMA s; CREATE VIEW s.w AS SELECT b AS v FROM t WHERE b < 3")
        for table in ("p", "c", 'odd "name"; --', "frame", "S.W"):
            self.assertEqual(self.db.substrait(total(table)).fetchall(), [(3,)], table)
        self.assertEqual(self.db.substrait(total("s.w")).fetchall(), [(3,)])
        self.assertEqual(self.db.substrait(total("s.w")).compile_ms, 0)
        self.db.sql("INSERT INTO t (b) VALUES (-10)")
        self.assertEqual(self.db.substrait(total("s.w")).fetchall(), [(-7,)])
        self.assertIn("Aggregate", self.db.explain_substrait(total("p")))
        for table, column, message in [
            ("absent", "v", "absent"),
            ("t", "v", '"v"'),
            ("t", "s", "is VARCHAR, but the plan takes it for BIGINT"),
        ]:
            with self.assertRaisesRegex(kiln.InputError, message):
                self.db.substrait(total(table, column))

    def test_what_kiln_lacks_is_refused_by_name(self):
        def of(expression, **more):
            return plan(select(T, 3, expression), **more)

        partial = {
            **function("sum", field(0)),
            "phase": "AGGREGATION_PHASE_INITIAL_TO_INTERMEDIATE",
        }
        for given, name in [
            (of(call("factorial", 3)), r"factorial\(INTEGER\)"),
            (of(call("add", 1, 1), urn="extension:example:mine"), "add of extension:example:mine"),
            (of(call("add", 1.0, 1.0, rounding="FLOOR")), "rounding = FLOOR"),
            (of(call("add", 1, 1, colour="RED")), "option colour"),
            (of(cast(1, {"precisionTimestamp": {"precision": 12}})), "precision_timestamp<12>"),
            (of(cast(1, {"fp64": {"typeVariationReference": 5}})), "variation 5"),
            (of({"executionContextVariable": {}}), "execution_context_variable"),
            (of({"newKind": {}}), "newKind"),
            (of(1, advancedExtensions={"enhancement": {}}), "enhancement"),
            (plan({"expand": {}}), "relation expand"),
            (plan({"read": {"baseSchema": {}, "localFiles": {}}}), "local_files"),
            (plan(aggregate(T, [], partial)), "INITIAL_TO_INTERMEDIATE"),
            (b"\xf8\x07\x01", "field number 127 of Plan"),
        ]:
            with self.subTest(name), self.assertRaisesRegex(kiln.UnsupportedError, name):
                self.db.substrait(given)

    def test_malformed_plans_say_why(self):
        doubling = value(1.0)
        for _ in range(40):
            doubling = call("nullif", doubling, 0.0)
        for given, message in [
            (b"", "no relation"),
            (b"\x1a\x7f", "ends within"),
            ("SELECT 1", "Malformed"),
            ('{"relations": [', "JSON cannot be read"),
            ({"relations": 1}, "relations has a value of the wrong kind"),
            (plan(select(T, 3, field(3))), "number 3 of 3 fields"),
            (plan(select(T, 3, field(0, 1))), "outer reference"),
            (plan(select(T, 3, literal(i8=128))), "range of TINYINT"),
            (plan(select(T, 3, literal(i8=1, fp64=1))), "excludes"),
            (plan(where(T, field(0))), "not a boolean"),
            (plan(T, names=["a"]), "fewer names"),
            (plan(select(T, 3, cast(doubling, FP64))), "too large"),
            (
                '{"relations": [{"rel": '
                + '{"filter": {"input": ' * 600
                + "{}"
                + "}}" * 600
                + "}]}",
                "1000 levels",
            ),
            (3, "not int"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(kiln.InputError, message):
                self.db.substrait(given)

    @needs("adbc_driver_manager")
    def test_adbc(self):
        limit = {"dynamicParameter": {"type": I32}}
        data = json.dumps(plan(where(U, equal(field(1), limit)), names=["p", "q"])).encode()
        with kiln.adbc.connect(target=self.target) as connection, connection.cursor() as cursor:
            cursor.execute(TABLES)
            cursor.execute(data, [6])
            self.assertEqual(cursor.fetchall(), [(2, 6)])
            self.assertEqual(cursor.adbc_execute_schema(data).names, ["p", "q"])
            self.assertEqual(cursor.adbc_prepare(data).types, [pyarrow.int32()])
            cursor.execute("SELECT 1")
            self.assertEqual(cursor.fetchall(), [(1,)])
            with self.assertRaisesRegex(Exception, "relation expand"):
                cursor.execute(json.dumps(plan({"expand": {}})).encode())

    @needs("datafusion")
    def test_datafusions_plans_give_its_answers(self):
        import datafusion.substrait

        context = datafusion.SessionContext()
        for name in ("t", "u"):
            path = self.folder / f"{name}.parquet"
            pyarrow.parquet.write_table(
                self.db.sql(f"FROM {name}").arrow(), path, coerce_timestamps="ms"
            )
            self.db.register(name, path)
            context.register_parquet(name, path)
        for sql in [
            "SELECT a, sum(d), avg(d), avg(b), count(DISTINCT s), median(d), max(day)"
            " FROM t GROUP BY a",
            "SELECT a, s, grouping(s), grouping(s, a), count(*) FROM t GROUP BY CUBE (a, s)",
            "SELECT a, grouping(a), sum(b) FROM t GROUP BY GROUPING SETS ((a), (a), ())",
            "SELECT d / 7, d * d, d % 3, -d, b / 4, b % 4, round(d, 1), CAST(d AS INT),"
            " f / 0.5 FROM t",
            "SELECT s || 'x', concat(s, 'y'), substr(s, b - 3, 2), length(s),"
            " s LIKE '%\\%', s ILIKE 'Y_' FROM t",
            "SELECT CASE a WHEN 1 THEN s END, coalesce(a, -1), nullif(a, 2), greatest(a,"
            " 3), NULL FROM t",
            "SELECT extract(year FROM day), extract(dow FROM day), day + INTERVAL '1' MONTH,"
            " date_trunc('hour', seen), seen - INTERVAL '90' MINUTE FROM t",
            "SELECT b, rank() OVER (PARTITION BY s ORDER BY a), lead(s) OVER (ORDER BY b),"
            " avg(d) OVER (ORDER BY b ROWS 2 PRECEDING), count(*)"
            " OVER (ORDER BY a RANGE 1 PRECEDING) FROM t",
            "SELECT b, y FROM t FULL JOIN u ON a = x AND y > 2",
            "SELECT b FROM t WHERE d > (SELECT avg(d) FROM t i"
            " WHERE i.a = t.a) AND b < (SELECT sum(y) FROM u)",
            "SELECT b FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE y = a) OR s IN ('x', 'yy')",
            "WITH c AS (SELECT x, sum(y) AS n FROM u GROUP BY x) SELECT x FROM c"
            " WHERE n = (SELECT max(n) FROM c)",
            "SELECT a FROM t EXCEPT SELECT x FROM u UNION VALUES (70), (80)",
            "SELECT b, s FROM t ORDER BY s DESC, b LIMIT 4 OFFSET 6",
        ]:
            with self.subTest(sql):
                produced = datafusion.substrait.Serde.serialize_to_plan(sql, context)
                expected = context.sql(sql).to_arrow_table()
                for form in (produced, produced.to_json()):
                    actual = self.db.substrait(form, executor="strict").arrow()
                    same = self.assertEqual if " LIMIT " in sql else self.assertCountEqual
                    same(actual.to_pylist(), expected.to_pylist())


class SubstraitOnGpuTest(SubstraitTest):
    target = "gpu"
