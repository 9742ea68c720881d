#!/usr/bin/env python3
"""Prepares TPC-H's data and queries for `kiln bench sql`, and checks Kiln's answers."""

import argparse
import re
import subprocess
import sys
from decimal import Decimal, InvalidOperation
from pathlib import Path

import checking
import programs

# Each table, with the columns whose values repeat so seldom that trying a Parquet dictionary for
# them only costs time.
_PLAIN_COLUMNS = {
    "lineitem": ["l_partkey", "l_suppkey", "l_extendedprice", "l_comment"],
    "orders": ["o_orderkey", "o_custkey", "o_totalprice", "o_comment"],
    "partsupp": ["ps_supplycost", "ps_comment"],
    "part": ["p_partkey", "p_name", "p_comment"],
    "customer": ["c_custkey", "c_name", "c_address", "c_phone", "c_acctbal", "c_comment"],
    "supplier": [],
    "nation": [],
    "region": [],
}


def generate(arguments: argparse.Namespace) -> None:
    command = [programs.find("tpchgen-cli"), arguments.format, "--overwrite"]
    command += ["--scale-factor", str(arguments.scale), "--output-dir", str(arguments.out)]
    command += ["--tables", arguments.tables]
    plain = [
        name for table in arguments.tables.split(",") for name in _PLAIN_COLUMNS.get(table, [])
    ]
    if plain and arguments.format == "parquet":
        command += ["--column-encoding", ",".join(f"{name}=PLAIN" for name in plain)]
    sys.exit(subprocess.run(command).returncode)


def _read_queries(folder: Path | None) -> dict[str, str]:
    if folder is None:
        rows = programs.query("INSTALL tpch; LOAD tpch; FROM tpch_queries()")
        return {f"q{int(number):02}": text for number, text in rows}
    texts = {file.stem: file.read_text() for file in folder.glob("*.sql")}
    if not texts:
        sys.exit(f"There is no .sql file in {folder}")
    return texts


def write_queries(arguments: argparse.Namespace) -> None:
    texts = _read_queries(arguments.source)
    if "q11" in texts:
        fraction = f"{Decimal('0.0001') / arguments.scale:.10f}"
        texts["q11"], count = re.subn(r"\b0\.00010*\b", fraction, texts["q11"])
        if count != 1:
            sys.exit("q11 must hold its fraction for scale factor 1, 0.0001, exactly once")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (arguments.out / f"{name}.sql").write_text(text)


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def scramble(arguments: argparse.Namespace) -> None:
    files = sorted(arguments.data.glob("*.parquet"))
    if not files or arguments.data.resolve() == arguments.out.resolve():
        sys.exit("DATA must hold Parquet files, and OUT must be another folder")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for file in files:
        names = [row[0] for row in programs.query(f"DESCRIBE FROM {_literal(file)}")]
        # DuckDB's hash of a BIGINT is made of xor-shifts and odd multipliers: a bijection.
        columns = [
            f"(hash({name}::BIGINT)::HUGEINT - {2**63})::BIGINT AS {name}"
            if name.endswith("key")
            else name
            for name in names
        ]
        # Hashing the row number only once would sort a table by its new key.
        programs.query(
            f"COPY (SELECT {', '.join(columns)}"
            f" FROM read_parquet({_literal(file)}, file_row_number = true)"
            f" ORDER BY hash(xor(hash(file_row_number), hash({_literal(Path(file.name))}))))"
            f" TO {_literal(arguments.out / file.name)} (FORMAT parquet)"
        )


def _check_answer(file: Path, arguments: argparse.Namespace) -> str | None:
    # The TPC rounds to cents. Its figure for Q17 is a further three cents from the exact one.
    tolerance = Decimal("0.04" if file.stem == "q17" else "0.005")

    def same(actual: str, expected: str) -> bool:
        try:
            return abs(Decimal(actual) - Decimal(expected)) <= tolerance
        except InvalidOperation:
            return actual.strip() == expected.strip()

    options = ["--no-fallback", "--target", arguments.target, "--data", arguments.data]
    result = programs.kiln_sql(*options, "-f", file)
    if result.returncode != 0:
        return programs.describe_failure(result)
    lines = (arguments.answers / f"{file.stem}.out").read_text().splitlines()
    expected = [line.split("|") for line in lines[1:] if line.strip()]
    return checking.first_difference(programs.parse_csv(result.stdout)[1:], expected, same)


def check(arguments: argparse.Namespace) -> None:
    checking.check_each(
        arguments.queries, arguments.only, lambda file: _check_answer(file, arguments)
    )


def _scale_factor(text: str) -> Decimal:
    if not float(text) > 0:
        raise ValueError(text)
    return Decimal(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("generate", help="write the tables, on every core")
    command.add_argument("scale", type=_scale_factor)
    command.add_argument("out", type=Path)
    command.add_argument(
        "--tables", default=",".join(_PLAIN_COLUMNS), help="such as lineitem,orders"
    )
    command.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    command.set_defaults(run=generate)

    command = commands.add_parser("queries", help="write the queries for a scale factor")
    command.add_argument("scale", type=_scale_factor)
    command.add_argument("out", type=Path)
    command.add_argument(
        "--from",
        dest="source",
        type=Path,
        help="a folder of q01.sql to q22.sql; by default DuckDB downloads its tpch extension",
    )
    command.set_defaults(run=write_queries)

    command = commands.add_parser("scramble", help="copy with shuffled rows and sparse 64-bit keys")
    command.add_argument("data", type=Path)
    command.add_argument("out", type=Path)
    command.set_defaults(run=scramble)

    command = commands.add_parser("check", help="compare with the TPC's answers at scale factor 1")
    command.add_argument("data", type=Path)
    command.add_argument("queries", type=Path)
    command.add_argument("answers", type=Path, help="a folder of q01.out to q22.out")
    checking.add_options(command)
    command.set_defaults(run=check)

    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
