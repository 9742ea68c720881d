"""Rare values and spellings, for which Kiln's kernels give DuckDB's answers without its help."""

import math
import os
import random
import struct
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pyarrow as pa
from harness import ConnectionTest

COUNT = int(os.environ.get("KILN_SPELLINGS", "3000"))


class Spellings(random.Random):
    def one_of(self, *choices: str) -> str:
        return self.choice(choices)

    def digits(self, *lengths: int) -> str:
        return "".join(self.choices(self.one_of("0123456789", "09", "045"), k=self.choice(lengths)))

    def mutated(self, text: str, letters: str) -> str:
        while self.random() < 0.3:
            at = self.randrange(len(text) + 1)
            text = text[:at] + self.one_of("", *letters) + text[at + self.randrange(2) :]
        return text

    def number(self) -> str:
        if self.random() < 0.1:
            return self.mutated(
                self.one_of("0x7f", "0XFFFFFFFFFFFFFFFF", "0b1_01", "-0", "0x"), "01f_ x"
            )
        text = self.one_of("", "", "-", "+", " ") + self.digits(0, 1, 1, 2, 3, 5, 9)
        text += self.one_of("", ".", "." + self.digits(1, 2, 3, 6))
        text += self.one_of("", "", f"e{self.randint(0, 12)}", f"E+{self.randint(0, 40)}", "e-1")
        return self.mutated(text, "_. +-")

    def real(self) -> str:
        """Near the middle between two floats, or near their limits."""
        form, whole = self.choice([("d", "Q"), ("f", "I")])
        width = 8 * struct.calcsize(form) - 1
        bits = self.choice([self.getrandbits(width), self.getrandbits(self.randint(1, width))])
        low, high = (struct.unpack(form, struct.pack(whole, each))[0] for each in (bits, bits + 1))
        if not math.isfinite(high) or self.random() < 0.2:
            edges = (
                "1.797693134862315",
                "2.470328229206232",
                "3.40282356779733",
                "7.00649232162408",
            )
            exponent = self.one_of("e308", "e-324", "e38", "e-46", "e99999999999", "e-400")
            return self.one_of(*edges) + self.digits(1, 9) + exponent
        with localcontext(prec=2000):
            return format((Decimal(low) + Decimal(high)) / 2, f".{self.choice([16, 19, 30, 200])}e")

    def clock(self) -> str:
        text = self.one_of("0", "7", "23", "24", "25", "0012") + self.one_of(
            ":", ":5", ":00", ":59", ":60"
        )
        return text + self.one_of("", ":", ":00", ":7", ":59." + self.digits(0, 3, 7, 11))

    def moment(self) -> str:
        if self.random() < 0.1:
            special = self.one_of("infinity", "-inf", "Epoch", " -INFINITY ", "inf ", "-epoch")
            return self.mutated(special, " i")
        year = self.one_of(
            "1", "0000", "1582", "1677", "2024", "2262", "-44", "12345", "294247", "5881580"
        )
        month, day = (
            self.one_of("1", "02", "04", "9", "10", "13"),
            self.one_of("1", "09", "11", "21", "29", "31"),
        )
        text = self.one_of("-", "-", "/", " ", "\\").join([year, month, day]) + self.one_of(
            "", "", " (BC)"
        )
        if self.random() < 0.7:
            text += self.one_of(" ", "T", "  ") + self.clock()
            text += self.one_of("", "", "Z", "+02", "-0830", "+99:59:59", "+01:", " ")
        return self.mutated(text, " :-.0")

    def interval(self) -> str:
        units = ["y", "mons", "Days", "w", "quarter", "dec", "c", "mil"]
        units += ["h", "min", "s", "ms", "us", "hours", "doy", "x", ""]
        parts = [
            self.one_of("", "", "-") + self.digits(1, 2, 2, 9, 19)
            + self.one_of("", "", "." + self.digits(1, 7))
            + self.one_of(" ", "") + self.choice(units)
            for _ in range(self.randint(0, 3))
        ]  # fmt: skip
        parts.append(self.one_of("", "", "ago", self.clock(), "-" + self.clock()))
        return self.mutated(self.one_of("", "", "@ ") + " ".join(parts), " \t-.:1")


class SpellingTest(ConnectionTest):
    def compare(self, values: list[str], source: str = "t") -> None:
        for value in values:
            query = f"SELECT COLUMNS(*)::VARCHAR, ({value})::VARCHAR FROM {source} ORDER BY ALL"
            ours, theirs = (
                self.db.sql(query, executor=who).fetchall() for who in ("strict", "duckdb")
            )
            with self.subTest(value):
                self.assertEqual(len(ours), len(theirs))
                self.assertEqual(
                    [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]][:6], []
                )

    def check_casts(self, make, types: list[str], more: tuple[str, ...] = ()) -> None:
        spellings = Spellings(18)
        self.db.register(
            "t", pa.table({"s": sorted({*more, *(make(spellings) for _ in range(COUNT))})})
        )
        self.compare([f"try(s::{name})" for name in types])

    def test_whole_numbers_and_decimals(self) -> None:
        types = ["TINYINT", "UINTEGER", "BIGINT", "UBIGINT", "HUGEINT"]
        self.check_casts(Spellings.number, types, ("- ", "1e ", "1e5.", "1e40000", "0e400"))
        self.db.sql(r"CREATE TABLE plain AS FROM t WHERE s !~ '(?i).*e(-|\+?\d_?\d|\+?[6-9]).*'")
        self.compare(["try(s::DECIMAL(18,3))", "try(s::DECIMAL(38,10))"], "plain")

    def test_decimals_with_an_exponent_are_exact(self) -> None:
        """DuckDB 1.5 rounds 5e-10 up to 0.001, and lets some have more digits than their type."""
        some = Spellings(18)
        texts = [
            f"{some.digits(1, 4)}.{some.digits(0, 5)}e{some.randint(-14, 18)}" for _ in range(COUNT)
        ]
        self.db.register("t", pa.table({"s": texts}))
        rows = self.db.sql("SELECT try(s::DECIMAL(18,3)) FROM t", executor="strict").fetchall()
        exact = [Decimal(text).quantize(Decimal("0.001"), ROUND_HALF_UP) for text in texts]
        self.assertEqual(rows, [(value if value < 10**15 else None,) for value in exact])

    def test_floats(self) -> None:
        self.check_casts(Spellings.number, ["DOUBLE"], ("+-1", "nan(a_1)", "nan(", "-Infinity "))
        self.check_casts(Spellings.real, ["DOUBLE", "FLOAT::DOUBLE"])

    def test_dates_and_times(self) -> None:
        types = ["DATE", "TIME", "TIMESTAMP", "TIMESTAMP_S"]
        self.check_casts(
            Spellings.moment, types, ("2020-01-01 01:02:03 utc", "2020-01-01 1:2:3 CET")
        )
        self.compare(["try(epoch_ns(s::TIMESTAMP_NS))"])
        self.check_casts(lambda some: some.mutated(some.clock(), " :x"), ["TIME"])

    def test_intervals(self) -> None:
        self.check_casts(Spellings.interval, ["INTERVAL"])
        self.compare(["hash(try(s::INTERVAL))"])

    def test_far_years_in_time_zones(self) -> None:
        self.db.sql(
            f"""CREATE TABLE t AS
                SELECT (hash(i) % (1::UBIGINT << (50 + i % 13)))::BIGINT * (1 - i % 2 * 2) AS us
                FROM range({COUNT}) r(i)"""
        )
        moment = "make_timestamp(us)"
        for zone in ("UTC", "America/Sao_Paulo", "Europe/Berlin"):
            self.db.sql(
                f"SET TimeZone = '{zone}'; "
                "CREATE OR REPLACE TABLE z AS SELECT us, make_timestamptz(us) AS m FROM t"
            )
            self.compare([f"{moment}::TIMESTAMPTZ", f"{moment}::VARCHAR::TIMESTAMPTZ"])
            calls = [
                "m",
                "m::DATE",
                "year(m)",
                "week(m)",
                "dayofyear(m)",
                "decade(m)",
                "century(m)",
                "m + INTERVAL '7 months 3 days'",
                "date_trunc('month', m)",
                "date_trunc('year', m)",
                "strftime(m, '%c %z %Z %G')",
                "time_bucket(INTERVAL 3 HOUR, m)",
            ]
            self.compare(calls, "z")

    def test_functions_at_their_edges(self) -> None:
        self.db.sql(
            """CREATE TABLE t AS FROM (VALUES (''), ('é日x'), ('a,b'), (NULL)) a(s),
                 (VALUES (''), (',')) b(sep), range(-4, 5) c(i);
               CREATE TABLE clocks AS FROM (VALUES (-1), (0), (23), (24), (25)) a(h),
                 (VALUES (-1), (0), (58), (60)) b(m),
                 (VALUES (-1e0), (-0.4), (-1e-9), (0), (59.9999996),
                   (60), (60.4), (60.5), (60.6), ('nan')) c(s);
               CREATE TABLE whole AS
                 FROM (VALUES (0), (-15), (449), (5000000000000000000), (NULL)) a(n),
                 range(-41, 2) b(d);
               CREATE TABLE texts AS FROM (VALUES ('infinity'), (' -Infinity '), ('epoch'),
                 ('epoch x'), ('2020 0000005'), ('2020 9999995'), ('1000 0000004')) a(s)"""
        )
        self.compare(
            ["split_part(s, sep, i)", "string_split(s, sep)[i]", "try(left(s, i * 2000000000))"]
        )
        self.compare(
            ["try(make_time(h, m, s))", "try(make_timestamp(2020, 2, 29, h, m, s))"], "clocks"
        )
        self.compare(
            [
                "round(n, d::INTEGER)",
                "trunc(n, d::INTEGER)",
                "round(n::HUGEINT * n, d::INTEGER)",
                "round(n, -19)",
            ],
            "whole",
        )
        self.compare(["try(strptime(s, '%Y %n'))", "try(strptime(s, '%Y %f'))"], "texts")

    def test_a_column_of_a_few_parts_formats_or_patterns(self) -> None:
        self.db.sql(
            """CREATE TABLE t AS
               SELECT TIMESTAMP '2020-02-28 01:02:03' + to_hours(i * 997) AS m, 'ab' || i AS s,
                 ['year', 'Mon', 'hour', NULL][i % 4 + 1] AS part,
                 ['b1', '[0-4]+$', '(a)(x)?', NULL, '7'][i % 5 + 1] AS pattern
               FROM range(500) r(i)"""
        )
        self.compare(
            [
                "date_part(part, m)",
                "date_trunc(part, m)",
                "date_diff(part, TIMESTAMP '2020-01-01', m)",
                "regexp_matches(s, pattern)",
                "regexp_extract(s, pattern)",
                "regexp_replace(s, pattern, part)",
            ]
        )

    def test_unicode_in_regular_expressions(self) -> None:
        self.db.sql(
            "CREATE TABLE t AS SELECT chr(i::INTEGER) AS s FROM range(1, 205000) r(i) "
            "WHERE i NOT BETWEEN 55296 AND 57343"
        )
        patterns = [
            r"^\pL+$",
            r"\p{Lu}",
            r"\P{Nd}",
            r"[\p{^Greek}]",
            r"\p{Han}",
            r"\p{Mn}",
            r"(?i)[\x{390}\x{fb06}]",
            r"\pC",
            r"\pP|\pS",
            r"(?i)\p{Ll}",
            "(?i)[à-ſΣǅẞİ]",
            "(?i)[^k-ö]",
            r"\Q.\E+",
            r"\101|\0|[\60-\71]",
        ]
        for pattern in patterns:
            query = f"SELECT count(*), sum(unicode(s)) FROM t WHERE regexp_matches(s, '{pattern}')"
            with self.subTest(pattern):
                self.assertEqual(
                    self.db.sql(query, executor="strict").fetchall(),
                    self.db.sql(query, executor="duckdb").fetchall(),
                )


class SpellingOnGpuTest(SpellingTest):
    target = "gpu"
