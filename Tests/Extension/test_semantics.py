"""Each cast and function of QueryEngine/Extension/Dialect.cpp, over edges and seeded values.

KILN_EXTENSION_SEED=N draws other values, and tries each expression over every type of its family.
"""

import itertools
import math
import os
import random
import re

from harness import Case, engines, last_log, outcome

SEED = os.environ.get("KILN_EXTENSION_SEED")
ROWS = 600 if SEED is None else 1800
EDGE_ROWS = ROWS // 6
draw = random.Random(SEED or 1)


def integers(bits, signed=True):
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    small = lambda: draw.randint(-12 * signed, 12)  # noqa: E731
    return [low, high, 0, 1], lambda: draw.choice([small(), small(), draw.randint(low, high)])


def decimals(width, scale):
    most = "9" * (width - scale) + "." + "9" * scale

    def one():
        whole = draw.randrange(10 ** draw.randint(0, width - scale))
        digits = str(draw.randrange(10**scale)).zfill(scale)
        return f"{draw.choice(['', '-'])}{whole}.{draw.choice([digits, '5', '25', '0', '05'])}"

    return [most, "-" + most, 0, 0.5, -0.5], one


def real():
    kinds = [draw.randint(-99999, 99999) / 10 ** draw.randint(0, 5), draw.uniform(-2, 2)]
    return draw.choice([*kinds, draw.uniform(-1, 1) * 10 ** draw.randint(-30, 30)])


def day():
    year = draw.choice(
        [draw.randint(1965, 2035), draw.randint(1965, 2035), draw.randint(1601, 9990)]
    )
    month, number = draw.choice([(1, 31), (12, 31), (1, 1), (2, 28), (3, 30), (10, 26), (0, 0)])
    return f"{year:04}-{month or draw.randint(1, 12):02}-{number or draw.randint(1, 28):02}"


def clock():
    fraction = draw.choice(["", ".5", ".999999", f".{draw.randrange(10**6):06}"])
    return f"{draw.randrange(24):02}:{draw.randrange(60):02}:{draw.randrange(60):02}{fraction}"


def text():
    pieces = [
        "a",
        "b",
        "ab",
        "A",
        " ",
        "%",
        "_",
        "\\",
        ",",
        "é",
        "É",
        "ß",
        "İ",
        "東",
        "😀",
        "1",
        "\n",
    ]
    return "".join(draw.choices(pieces[: draw.choice([5, 99])], k=draw.randint(0, 6)))


def document():
    values = ["1", "-0.50", "1e3", '"x"', '"é\\n"', "null", "true", "[1, 2]", '{"b": 2}', "[]"]
    return draw.choice([f'{{"a": {draw.choice(values)}, "c": 1}}', draw.choice(values)])


FLOATS = ["nan", "inf", "-inf", 0, "-0.0", 1, -1, 0.5, 2.5, -2.5, 2.675, 0.2825, 2.0**81, 127.6]
DAYS = [
    "infinity",
    "-infinity",
    "1970-01-01",
    "2024-02-29",
    "0044-03-15 (BC)",
    "20000-01-01",
    "0999-12-31",
]
# For each column: its type, its edges, and what draws another value.
COLUMNS = {
    "bool": ("BOOLEAN", [], lambda: draw.random() < 0.5),
    "i8": ("TINYINT", *integers(8)),
    "i32": ("INTEGER", *integers(32)),
    "i64": ("BIGINT", *integers(64)),
    "u64": ("UBIGINT", *integers(64, signed=False)),
    "i128": ("HUGEINT", *integers(128)),
    "small": ("BIGINT", [], lambda: draw.randint(-8, 8)),
    "d4": ("DECIMAL(4,2)", *decimals(4, 2)),
    "d15": ("DECIMAL(15,2)", *decimals(15, 2)),
    "d38": ("DECIMAL(38,10)", *decimals(38, 10)),
    "f32": ("FLOAT", FLOATS, real),
    "f64": ("DOUBLE", [*FLOATS, 1e308, 5e-324], real),
    "positive": ("DOUBLE", FLOATS, lambda: draw.uniform(0.001, 1) * 10 ** draw.randint(-5, 9)),
    "text": ("VARCHAR", [""], text),
    "ascii": ("VARCHAR", [""], lambda: "abcdefgh"[: draw.randint(0, 8)]),
    "date": ("DATE", DAYS, day),
    "ts": ("TIMESTAMP", DAYS, lambda: f"{day()} {clock()}"),
    "tz": ("TIMESTAMPTZ", DAYS[:4], lambda: f"{draw.randint(1970, 2025)}{day()[4:]} {clock()}+00"),
    "time": ("TIME", ["00:00:00", "24:00:00"], clock),
    "json": ("JSON", [], document),
    "list": (
        "BIGINT[]",
        ["[]"],
        lambda: str(draw.choices([1, 2, 3, "NULL"], k=3)).replace("'", ""),
    ),
}
FAMILIES = {
    "integer": ["i32", "i8", "i64", "u64", "i128"],
    "decimal": ["d15", "d4", "d38"],
    "float": ["f64", "f32"],
    "moment": ["ts", "date", "tz"],
}
FAMILIES["exact"] = FAMILIES["decimal"] + FAMILIES["integer"]
FAMILIES["number"] = FAMILIES["float"] + FAMILIES["exact"]
FAMILIES["flat"] = ["text", "bool", "time", *FAMILIES["number"], *FAMILIES["moment"]]
SPAN = "(to_months(small2::INT) + to_days(small::INT) + to_minutes(small * 77))"
PARTS = "year quarter month week day hour minute second millisecond decade century isoyear"


def each(pattern, words):
    return [pattern.replace("?", word) for word in (words.split() if type(words) is str else words)]


# {family} is a column of each type of the family in turn, and {family}2 another of that type.
SCALARS = [
    *each("{number} ? {number}2", "+ - * / % < ="),
    *each("{integer} ? {integer}2", "// & |"),
    *each("{integer} ? small", "<< >>"),
    *each("?({number})", "abs sign round floor ceil ceiling trunc"),
    *each("round(f64, ?)", "0 1 2 3 11"),
    *each("round({decimal}, ?)", "0 1 -1"),
    *each("trunc({number}, ?)", "1 -1"),
    *each("?({integer}, {integer}2)", "xor mod"),
    *each("?(f64)", "cbrt exp sin cos tan atan degrees radians"),
    *each("?(positive)", "sqrt ln log log10 log2"),
    *each("?(positive / (positive + 1))", "asin acos"),
    *each("?({float})", "isnan isinf isfinite"),
    *each("?(f64, f642)", "pow power atan2"),
    "log(positive + 2, positive2)",
    *each("?({flat}, {flat}2)", "least greatest coalesce nullif"),
    "{flat} IN ({flat}2, NULL)",
    "{flat} IS DISTINCT FROM {flat}2",
    "-{decimal} + -i32 * -f64",
    "{decimal} * i32 + {decimal}",
    *each("?({moment})", "year month day dayofmonth quarter decade dayofweek weekday isodow"),
    *each("?({moment})", "dayofyear week weekofyear isoyear yearweek hour minute second"),
    *each("epoch(?)", "ts date"),
    *each("?({moment})", "last_day dayname monthname epoch_us"),
    *each("?(time)", "hour minute second epoch"),
    *each(f"?({SPAN})", "year month day hour minute epoch"),
    *each("date_part('?', {moment})", f"{PARTS} dow"),
    *each("date_trunc('?', {moment})", PARTS),
    *each("date_diff('?', {moment}, {moment}2)", PARTS),
    *each(f"{{moment}} ? {SPAN}", "+ -"),
    *each("time_bucket(INTERVAL '?', {moment})", ["15 minutes", "1 day", "3 months"]),
    *each("timezone('?', {moment})", "UTC America/New_York Asia/Kathmandu"),
    *each("strftime({moment}, '?')", ["%Y-%m-%d %H:%M:%S.%f", "%a %A %b %B %j %y %I%p %%"]),
    "{moment} - {moment}2",
    "date + small::INT",
    f"time + {SPAN}",
    f"{SPAN} * small",
    f"{SPAN} > INTERVAL 30 DAY",
    "make_date(2000 + small, small2, small + 9)",
    *each("?(small::INT * 999)", "to_years to_months to_weeks to_days to_hours to_minutes"),
    *each("?(f64)", "to_timestamp to_seconds"),
    *each("?(text)", "length len strlen upper ucase lower lcase trim ltrim rtrim md5 sha256 ascii"),
    *each("?(text, text2)", "trim ltrim rtrim concat prefix starts_with suffix ends_with contains"),
    *each("?(text, text2)", "instr strpos"),
    *each("text ? text2", ["||", "LIKE", "NOT LIKE", "ILIKE", "NOT ILIKE"]),
    *each("text LIKE '?' ESCAPE '\\'", ["%\\%%", "a\\__"]),
    *each("text ILIKE '?'", ["%é%", "a_%", "%i%", "%ss%"]),
    *each("?(text, small)", "substring substr left right array_extract"),
    *each("?(text, small::INT, text2)", "lpad rpad"),
    "substring(text, small, small2)",
    "substring(ascii, small, small2)",
    "concat_ws(text, text2, text)",
    "concat(text, i32, ts)",
    "replace(text, text2, 'x')",
    *each("?(text, '(a|é)+(.)')", "regexp_matches regexp_full_match regexp_extract"),
    *each("regexp_extract(text, '(a)(b)?', ?)", "1 2"),
    *each("regexp_replace(text, ?)", ["'a*', 'x'", "'(a)|b', '<\\1>', 'g'", "'A', '', 'gi'"]),
    "regexp_matches(text, '^a.*$', 's')",
    "list[small]",
    *each("?(list)", "len array_length"),
    *each("json ? '$.a'", "-> ->>"),
    *each("json_extract_string(json, '?')", ["a", "$.a.b", "$[0]", "$.a[#-1]"]),
    *each("?(json)", "json_valid json_type json_keys json_array_length"),
    "json::VARCHAR",
    *each("{number}::?", "BOOLEAN TINYINT BIGINT UBIGINT HUGEINT DOUBLE"),
    *each("?::FLOAT", "f64 i32 i64 u64"),
    "{decimal}::DOUBLE",
    "d38::DOUBLE",
    *each("{exact}::DECIMAL(?)", "4,1 18,3 38,0"),
    *each("f64::DECIMAL(?)", "4,1 18,3 38,0"),
    *each("TRY_CAST({number} AS ?)", "TINYINT BIGINT"),
    *each("bool::?", "INTEGER DOUBLE DECIMAL(4,1)"),
    *each("{moment}::?", "DATE TIMESTAMP TIMESTAMPTZ"),
    "ts::TIME",
    "{number}::VARCHAR",
    *each("?::VARCHAR", "bool f64 date ts time"),
]
DIFFERENT = [
    "~u64",
    "-u64",
    "round(f64, -1)",
    "round(i128 // 2, -1)",
    "d15::FLOAT",
    "TRY_CAST(f32 AS DECIMAL(18,3))",
    "TRY_CAST(text AS DECIMAL(9,2))",
    "string_split(text, text2)[1]",
    "median(d15)",
    "quantile_cont(f64, 0.3)",
    "quantile_disc(id, 0.9)",
    "TRY(sqrt(f64))",
    "epoch(tz)",
    "epoch_ms(ts)",
    "tz",
    "strftime(ts, '%G')",
    "levenshtein(text, text2)",
    "bit_count(i128)",
    "hash(text)",
    "list = list2",
    "list",
]
# Their last bits depend on the device, or on the order of rows.
INEXACT = re.compile(
    r"cbrt|exp|ln|log|a?sin|a?cos|a?tan|pow|sum|avg|mean|var|stddev|covar|corr|regr"
)
# Each is of one group of a few rows.
AGGREGATES = [
    *each("?({flat})", "count min max"),
    *each("?({flat} ORDER BY id)", "first last any_value list array_agg"),
    *each("?({flat}, id)", "arg_min arg_max min_by max_by"),
    *each("?(bool)", "count_if countif bool_and bool_or"),
    *each("?({number})", "sum avg mean"),
    *each("median(?)", "f64 i32 i64"),
    *each("?({integer})", "bit_and bit_or bit_xor"),
    *each("?(small)", "var_samp variance var_pop stddev_samp stddev stddev_pop"),
    *each("?(small, small2)", "covar_samp covar_pop corr regr_slope regr_intercept"),
    *each("?(text, '-' ORDER BY id)", "string_agg group_concat listagg"),
    "count(DISTINCT {flat})",
    "sum(DISTINCT small) FILTER (bool)",
    "mode(small // 100)",
]


def expand(patterns):
    """Without a seed, each pattern takes the next type of its family."""
    for turn, pattern in zip(itertools.count(), patterns, strict=False):
        family = re.search(r"\{(\w+)\}", pattern)
        columns = FAMILIES[family[1]] if family else [""]
        for column in columns if SEED else [columns[turn % len(columns)]]:
            yield pattern.replace(family[0], column) if family else pattern


def column_of(kind, edges, one):
    """The first EDGE_ROWS rows have the edges."""
    values = [
        draw.choice(edges) if edges and draw.random() < 0.6 else one() for _ in range(EDGE_ROWS)
    ]
    values += [one() for _ in range(ROWS - EDGE_ROWS)]
    texts = [None if draw.random() < 0.03 else str(value) for value in values]
    return f"unnest(?::VARCHAR[])::{kind}", texts


class SemanticsTest(Case):
    def setUp(self):
        super().setUp()
        columns = {
            name + twin: column_of(*how) for name, how in COLUMNS.items() for twin in ("", "2")
        }
        names = ", ".join(f'{sql} AS "{name}"' for name, (sql, _) in columns.items())
        for connection in (self.db, self.plain):
            connection.execute("SET TimeZone = 'Europe/Berlin'")
            connection.execute(
                f"CREATE TABLE t AS SELECT unnest(range({ROWS})) AS id, {names}",
                [values for _, values in columns.values()],
            ).fetchall()
        self.db.execute("SET kiln_mode = 'always'")
        self.db.execute("EXPLAIN FROM t").fetchall()  # Copies all columns at once.

    def compare(self, expression, key, keys, tries):
        """For how many keys Kiln answered. If it fails for one, the others are asked in halves."""
        mask = "".join("01"[number in keys] for number in range(ROWS))
        sql = (
            f"CREATE OR REPLACE TEMP TABLE r AS SELECT {key} AS k, {expression} AS v FROM t"
            f" WHERE substring('{mask}', {key} + 1, 1) = '1' {'' if key == 'id' else 'GROUP BY k'}"
        )
        failure = outcome(self.db, sql)
        if engines(self.db) != ["kiln"]:
            halves = [sorted(keys)[::2], sorted(keys)[1::2]] if tries > 1 and len(keys) > 1 else []
            return sum(self.compare(expression, key, set(half), tries // 2) for half in halves)
        self.assertEqual(failure, outcome(self.plain, sql))
        # DuckDB shows both, since Python lacks some of the values.
        shown = "SELECT k, typeof(v), replace(v::VARCHAR, '-nan', 'nan') FROM r ORDER BY k"
        self.db.execute("SET kiln_mode = 'off'")
        got, want = (connection.execute(shown).fetchall() for connection in (self.db, self.plain))
        self.db.execute("SET kiln_mode = 'always'")
        for g, w in zip(got, want, strict=True):
            if g != w and g[:2] == w[:2] and w[1] in ("FLOAT", "DOUBLE") and None not in g + w:
                a, b = float(g[2]), float(w[2])
                if a == b or (
                    INEXACT.match(expression) and math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
                ):
                    continue
            self.assertEqual(g, w)
        return len(keys)

    def assert_answered(self, count):
        if SEED is None:  # Over some of the other types, Kiln nearly always fails.
            self.assertGreater(count, 0, last_log(self.db))

    def test_scalars(self):
        for expression in expand(SCALARS):
            with self.subTest(expression):
                has_value = f"SELECT id FROM t WHERE TRY(({expression}) IS NULL) IS NOT NULL"
                valid = {number for (number,) in self.plain.execute(has_value).fetchall()}
                edges = set(range(EDGE_ROWS))
                self.assert_answered(self.compare(expression, "id", valid - edges, 8))
                self.compare(expression, "id", valid & edges, 8 if SEED else 2)
                for failing in sorted(set(range(ROWS)) - valid)[: 4 if SEED else 1]:
                    self.assertEqual(self.compare(expression, "id", {failing}, 1), 0)

    def test_aggregates(self):
        for expression in expand(AGGREGATES):
            with self.subTest(expression):
                groups = set(range(ROWS // 4))
                self.assert_answered(self.compare(expression, "(id // 4)", groups, 16))

    def test_what_differs_is_left_to_duckdb(self):
        for expression in DIFFERENT:
            self.assert_left(
                f"SELECT ({expression})::VARCHAR FROM t WHERE id > {EDGE_ROWS}", "left to DuckDB"
            )

    def test_division_by_zero_follows_the_setting(self):
        for operator in ("//", "%"):
            sql = f"SELECT sum(id {operator} small) FROM t"
            self.assertIn("zero", self.agree(sql, ["duckdb"]))
            self.agree(f"{sql} WHERE small <> 0")
        self.both("SET error_on_division_by_zero = false")
        self.assertIsInstance(self.agree("SELECT sum(id // small) FROM t", ["duckdb"])[0][0], int)

    def test_a_sum_of_39_digits(self):
        self.both(f"CREATE TABLE wide AS SELECT {'6' * 38}::DECIMAL(38) AS d FROM range(2)")
        for call in ("sum(d)", "avg(d)", "sum(d) OVER ()"):
            self.agree(f"SELECT {call} FROM wide", ["duckdb"])

    def test_values_for_which_kiln_fails(self):
        [(root, logarithm)] = self.agree("SELECT max(sqrt(small)), min(ln(id)) FROM t", ["duckdb"])
        self.assertTrue(math.isnan(root))
        self.assertEqual(logarithm, -math.inf)

    def test_zones_whose_rules_differ(self):
        """Whichever those are: the two have their own tables."""
        days = "FROM range(-20000, 30000, 5) r(i)"
        for zone in ("America/Vancouver", "America/Winnipeg", "Europe/Dublin", "Africa/Casablanca"):
            self.agree(
                f"SELECT sum(hour(timezone('{zone}', to_timestamp(i * 86400)))) {days}", None
            )
            self.both(f"SET TimeZone = '{zone}'")
            self.agree(f"SELECT sum(hour(to_timestamp(i * 86400))) {days}", None)
            self.both("SET TimeZone = 'UTC'")

    def test_settings_that_change_meanings(self):
        sql = "SELECT text, sum(small / 0), sum(id / 7) FROM t GROUP BY text ORDER BY text, 3"
        for setting in (
            "integer_division = true",
            "default_order = 'desc'",
            "default_null_order = 'nulls_first'",
            "ieee_floating_point_ops = false",
            "default_collation = 'nocase'",
        ):
            self.both(f"SET {setting}")
            self.agree(sql.replace("SELECT text", "SELECT min(id)"), None)
            self.agree("SELECT min(id), sum(id / 7) FROM t GROUP BY text ORDER BY text, 1", None)
            self.both(f"RESET {setting.split()[0]}")
