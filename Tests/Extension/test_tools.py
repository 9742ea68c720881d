"""Ibis, SQLAlchemy and dbt, with nothing changed but their set-up."""

import importlib.util
import os
import subprocess
import sys
import unittest

import kiln.duckdb
from harness import Case

SALES = "SELECT i AS id, i % 3 AS shop, i % 10 AS amount FROM range(90000) r(i)"
TOTALS = [(0, 135000), (1, 135000), (2, 135000)]
IN_KILN = "SELECT count(*) FROM kiln_log() WHERE engine = 'kiln'"


def needs(package):
    return unittest.skipUnless(importlib.util.find_spec(package), f"{package} is not installed")


class ToolsTest(Case):
    @needs("ibis")
    def test_ibis(self):
        import ibis

        self.db.execute(f"CREATE TABLE sales AS {SALES}")
        sales = ibis.duckdb.from_connection(self.db).table("sales")
        totals = sales.group_by("shop").agg(total=sales.amount.sum()).order_by("shop")
        self.assertEqual(list(totals.to_pandas().itertuples(index=False, name=None)), TOTALS)
        self.assertEqual(self.db.execute(IN_KILN).fetchall(), [(1,)])

    @needs("duckdb_engine")
    def test_sqlalchemy(self):
        import sqlalchemy as sa

        engine = sa.create_engine(f"duckdb:///{self.folder}/shop.duckdb")
        self.addCleanup(engine.dispose)
        sa.event.listen(engine, "connect", lambda wrapper, _: kiln.duckdb.load(wrapper.duplicate()))

        sales = sa.table("sales", sa.column("shop"), sa.column("amount"))
        totals = sa.select(sales.c.shop, sa.func.sum(sales.c.amount)).where(sales.c.amount > 0)
        with engine.begin() as connection:
            connection.execute(sa.text(f"CREATE TABLE sales AS {SALES}"))
        with engine.connect() as connection:
            rows = connection.execute(totals.group_by("shop").order_by("shop"))
            self.assertEqual([tuple(row) for row in rows], TOTALS)
            self.assertEqual(connection.scalar(sa.text(IN_KILN)), 1)

    @needs("dbt")
    def test_dbt(self):
        files = {
            "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
            "profiles.yml": "shop:\n  target: dev\n  outputs:\n    dev:\n      type: duckdb\n"
            "      path: shop.duckdb\n      plugins:\n        - module: kiln.duckdb.dbt\n",
            "models/sales.sql": SALES,
            "models/totals.sql": "{{ config(post_hook='CREATE TABLE log AS FROM kiln_log()') }}\n"
            "SELECT shop, sum(amount) AS total FROM {{ ref('sales') }} GROUP BY shop",
        }
        (self.folder / "models").mkdir()
        for name, text in files.items():
            (self.folder / name).write_text(text)
        offline = {
            "DO_NOT_TRACK": "1",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_VERSION_CHECK": "false",
        }
        done = subprocess.run(
            [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "run"],
            cwd=self.folder,
            env={**os.environ, **offline},
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        built = self.connect(self.folder / "shop.duckdb")
        self.assertEqual(built.execute("FROM totals ORDER BY shop").fetchall(), TOTALS)
        ran = built.execute("SELECT work FROM log WHERE engine = 'kiln'").fetchall()
        self.assertEqual(ran, [("1 grouping",)])
