"""A script of DuckDB's everyday calls. test_everyday.py also runs it with its import changed."""

import datetime
import uuid
import warnings
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pyarrow.dataset

warnings.simplefilter("ignore")


def show(label, value):
    if isinstance(value, pandas.DataFrame):
        value = [(name, str(column.dtype), column.tolist()) for name, column in value.items()]
    elif isinstance(value, polars.DataFrame):
        value = value.schema, value.rows()
    elif isinstance(value, pyarrow.Table | pyarrow.RecordBatch):
        value = list(map(str, value.schema.types)), value.to_pylist()
    print(f"{label}: {value!r}".replace("\n", " "))


def fails(label, call, *arguments, **named):
    try:
        call(*arguments, **named)
    except duckdb.Error as error:
        classes = ("DataError", "IntegrityError", "OperationalError", "ProgrammingError")
        kinds = [name for name in classes if isinstance(error, getattr(duckdb, name))]
        assert isinstance(error, getattr(duckdb, type(error).__name__))
        show(label, (type(error).__name__, kinds))
    else:
        raise AssertionError(f"{label} did not fail")


# Statements and their rows.
show("module", (duckdb.apilevel, duckdb.paramstyle))
con: duckdb.DuckDBPyConnection = duckdb.connect(database=":memory:", read_only=False)
show("no description", con.description)
fails("nothing to fetch", con.fetchall)
CREATE = "CREATE TABLE items (id INT PRIMARY KEY, name TEXT, price DECIMAL(8,2), day DATE)"
show("create", (con.execute(CREATE).fetchall(), con.description))
show("insert", con.execute("INSERT INTO items VALUES (1, 'tea', 2.30, '2024-01-31')").fetchone())
INSERT = "INSERT INTO items VALUES (?, ?, ?, ?)"
con.execute(INSERT, [2, "it's", Decimal("0.30"), datetime.date(2024, 2, 29)])
con.executemany(INSERT, [(i, f"n{i % 3}", i / 4, "2024-03-01") for i in range(3, 20)])
con.executemany("INSERT INTO items (id, name) VALUES ($i, $n)", [{"i": 20, "n": None}])
fails("executemany", con.executemany, INSERT, [(i % 30 + 1, "x", 1, None) for i in range(20, 40)])
show("rows before a failure", con.execute("SELECT max(id), count(*) FROM items").fetchall())
show("delete", con.execute("DELETE FROM items WHERE id > ?", (20,)).fetchall())
show("update", con.execute("UPDATE items SET name = upper(name) WHERE id = 1").df())
show("returning", con.execute("UPDATE items SET price = 1 WHERE id = 3 RETURNING id").fetchall())
show("set", (con.execute("SET default_null_order = 'nulls_last'").fetchall(), con.description))
ALL = "SELECT * FROM items ORDER BY id"
con.execute(ALL)
show("description", con.description)
show("type objects", [(x[1] == duckdb.NUMBER, x[1] == duckdb.STRING) for x in con.description[:2]])
show("type", (con.description[2][1].id, con.description[0][1] == duckdb.sqltypes.INTEGER))
show("fetchone", (con.fetchone(), con.fetchone()))
show("fetchmany", (con.fetchmany(), con.fetchmany(size=3)))
show("fetchall", con.fetchall())
show("after the end", (con.fetchone(), con.fetchmany(2), con.fetchall()))
show("several statements", con.execute("SELECT 1; SELECT $1 + $2 AS x;", [2, 3]).fetchall())
show("in a list", con.execute("SELECT id FROM items WHERE id IN ? ORDER BY 1", [[2, 4]]).fetchall())
show("show tables", con.execute("SHOW TABLES").fetchall())
show("describe", con.execute("DESCRIBE items").df())
show("pragma", con.execute("PRAGMA table_info('items')").fetchall())

# Values.
for value in (
    *(None, True, 2**70, 1.5, "é", b"\0", Decimal("-1.50"), uuid.UUID(int=5), [1, None]),
    *(datetime.time(1, 2), datetime.datetime(1969, 1, 2, 3, 4, 5, 6), datetime.timedelta(-1, 2, 3)),
    *({"a": 1, "b": "x'"}, {"key": [1, 2], "value": ["a", "b"]}, numpy.float64(0.5)),
):
    show("parameter", con.execute("SELECT ?", [value]).fetchone())
for value in (
    *(
        "i > 0",
        "i::TINYINT",
        "i::UBIGINT",
        "i::HUGEINT",
        "i::FLOAT",
        "i / 3",
        "i * 0.3",
        "'é' || i",
    ),
    *("(i * 1.1)::DECIMAL(30, 3)", "encode(i::TEXT)", "DATE '2024-01-01' + i", "to_json([i])"),
    *(
        "TIME '01:02:03' + to_seconds(i)",
        "make_timestamp(-i::BIGINT)",
        "to_months(i) + to_hours(i)",
    ),
    *(
        "(DATE '1960-01-01' + i)::TIMESTAMP_S",
        "md5(i::TEXT)::UUID",
        "['b', 'a'][i]::ENUM('b', 'a')",
    ),
    *(
        "[i, NULL]",
        "[i::TEXT]",
        "[i * 1.5]",
        "[i, 2]::INT[2]",
        "[i::HUGEINT]",
        "{'a': i, 'b': [i]}",
    ),
    *("MAP {'k': i}", "MAP {[i]: 1}", "[MAP {1: to_days(i)}]"),
):
    query = f"SELECT if(i < 3, x, NULL) AS x FROM (SELECT i, {value} AS x FROM counts) ORDER BY i"
    if value.endswith("[2]"):  # DuckDB has no CASE of arrays.
        query = f"SELECT {value} AS x FROM counts"
    for counts in ({"i": [1, 2]}, {"i": [1, 3]}):
        con.register("counts", pandas.DataFrame(counts, dtype="int32"))
        show(value, (con.execute(query).description, con.fetchall()))
        show(f"{value} in pandas", con.execute(query).df())
        if "ENUM" not in value:  # DuckDB gives NaN for its NULL, and Kiln masks it like any other.
            array = con.execute(query).fetchnumpy()["x"]
            show(f"{value} in NumPy", (str(array.dtype), array.tolist()))
con.unregister("counts")
con.unregister("counts")
show(
    "others",
    con.execute(
        "SELECT (1, 'a'), 'infinity'::DATE, '101'::BIT, 1::BIGNUM, union_value(a := 1)"
    ).fetchone(),
)
show("a zone", con.execute("SET TimeZone = 'Asia/Tokyo'; SELECT to_timestamp(5) AS t").df())

# Frames out.
TOTALS = (
    "SELECT name, sum(id) AS ids, sum(price) AS total, min(day) FROM items GROUP BY 1 ORDER BY 1"
)
show("df", con.execute(TOTALS).df())
show("fetchdf", con.execute(TOTALS).fetchdf(date_as_object=True).dropna())
show("no rows", con.execute("FROM items LIMIT 0").fetch_df())
show("pl", con.execute(TOTALS).pl())
show("pl of others", con.execute("SELECT 'a'::ENUM('a') e, md5('')::UUID u, [1] l").pl())
show("lazy pl", con.sql(TOTALS).pl(lazy=True).select("ids").collect())
show("same names", con.execute("SELECT 1 a, 2 a, 3 A").df())
show("same names in Polars", con.execute("SELECT 1 a, 2 a").pl())
show("fetchnumpy", con.execute("SELECT id, price FROM items WHERE id > 18 ORDER BY 1").fetchnumpy())
show("to_arrow_table", con.execute(TOTALS).to_arrow_table())
show("fetch_arrow_table", con.execute("SELECT md5('')::UUID u, '1'::JSON j").fetch_arrow_table())
show("arrow", con.execute(TOTALS).arrow().read_all())
MANY = "SELECT i, i % 3 = 0 AS b, [i] AS l FROM range(5000) r(i)"
show("to_arrow_reader", [len(batch) for batch in con.execute(MANY).to_arrow_reader(2000)])
show("fetch_record_batch", list(con.execute(MANY).fetch_record_batch(4998))[1])
con.execute(MANY)
show("fetch_df_chunk", [con.fetch_df_chunk().tail(1).i.tolist() for _ in range(4)])
show("read_sql", pandas.read_sql("SELECT * FROM items WHERE id < ? ORDER BY 1", con, params=[3]))
show("read_sql in chunks", [len(chunk) for chunk in pandas.read_sql(ALL, con, chunksize=8)])
show("read_database", polars.read_database("SELECT name, day FROM items WHERE id = 2", con))

# Frames in.
people = pandas.DataFrame({"id": [1, 2, 3], "age": [30.0, None, 50.0], "city": ["a", "b", None]})
visits = polars.DataFrame({"id": [1, 1, 3], "minutes": [5, 7, 9]})
lazy = visits.lazy().filter(polars.col("minutes") > 5)
arrow = pyarrow.table({"id": [2, 3]})
show("a data frame", con.execute("SELECT avg(age), count(city) FROM people").fetchall())
show("Polars and Arrow", con.execute("FROM visits JOIN arrow USING (id)").fetchall())
show("a LazyFrame", con.execute("SELECT sum(minutes) FROM lazy").fetchall())
con.execute("CREATE TABLE copied AS SELECT * FROM people")
con.append("copied", people.rename_axis("row"))
con.append("copied", people[["city", "id"]], by_name=True)
con.execute("INSERT INTO copied SELECT * FROM people WHERE id = 1")
show("append", con.execute("FROM copied ORDER BY ALL").fetchall())
show("register", con.register("folk", people).execute("SELECT count(*) FROM folk").fetchone())
people.to_sql("written", con, index=False)
show("to_sql", con.execute("FROM written").fetchall())

# Transactions and cursors.
con.begin()
con.execute("DELETE FROM copied")
with con.cursor() as cursor:
    show("a cursor", cursor.execute("SELECT count(*) FROM copied").fetchone())
    cursor.register("folk", arrow)
    show("its own tables", [x.execute("FROM folk").fetchone() for x in (cursor, con)])
con.rollback()
con.begin().execute("DELETE FROM copied WHERE id > 1").commit()
con.commit()
show("commit", con.execute("SELECT count(*) FROM copied").fetchone())
fails("rollback", con.rollback)
fails("a closed cursor", cursor.execute, "SELECT 1")

# Errors.
for statement in (
    *("SELEC 1", "FROM nowhere", "SELECT nothing FROM items", "SELECT ?", CREATE),
    *("SELECT name::INT FROM items", "SELECT (id * 99)::TINYINT FROM items", "FROM 'no.csv'"),
    *("SELECT id + 2147483647 FROM items", "SELECT ln(id - 1) FROM items", "FROM 'no.parquet'"),
    *("SELECT error(name) FROM items WHERE id < 9", "INSERT INTO items (id) VALUES (1)"),
):
    fails(statement, lambda text: con.execute(text).fetchall(), statement)

# Relations.
result = con.sql("SELECT id, name FROM items WHERE id < $most ORDER BY id", params={"most": 5})
show("sql", (result.columns, result.types, result.shape, len(result), "id" in result))
show("its rows", (result.fetchone(), result.fetchmany(2), result.fetchall(), result.fetchall()))
show("as a table", con.sql("SELECT sum(id) FROM result").fetchall())
show("steps", result.filter("id > 1").project("id * 2 AS d").order("d DESC").limit(2, 1).df())
items = con.table("items")
show("aggregate", items.aggregate("name, count(*) AS n").order("n, name").fetchall())
show("sum", (items.sum("id, price").fetchall(), items.filter("id > 3").count("*").fetchall()))
show("distinct", items.select("day").distinct().sort("day").fetchall())
show("a column", (items["id"].max("id").fetchone(), items.day.unique("day").shape))
joined = items.join(con.from_df(people).set_alias("p"), "items.id = p.id").filter("p.age > 0")
show("join", joined.project("items.name, p.city").order("1").fetchall())
show("left join", items.join(con.from_arrow(arrow), "id", how="left").shape)
show("sets", (len(result.union(result)), result.except_(result.limit(3)).fetchall()))
show("statistics", con.from_df(people).project("id, city").describe().fetchall())
show("query", result.query("r", "WITH m AS (SELECT max(id) FROM r) FROM m").fetchall())
result.create("kept")
result.insert_into("kept")
con.values([9, "x"]).insert_into("kept")
items.filter("id = 1").create_view("first")
show("create", (con.table("kept").shape, con.view("first").fetchall()))

# Files, through the default connection.
items.write_parquet("items.parquet", compression="zstd")
items.to_parquet("parts", partition_by=["name"])
result.write_csv("it's.csv", sep=";", header=True)
con.execute("COPY items TO 'items.json'")
files = duckdb.read_parquet("items.parquet")
show("read_parquet", duckdb.sql("SELECT max(price) FROM files WHERE id > 5").fetchall())
show("partitions", duckdb.read_parquet("parts/*/*.parquet", hive_partitioning=True).shape)
show("read_csv", duckdb.read_csv("it's.csv", sep=";", dtype={"id": "SMALLINT"}).df())
show("read_json", duckdb.read_json("items.json").limit(1).fetchall())
fails("a missing file", duckdb.read_csv, "no.csv")
dataset = pyarrow.dataset.dataset("items.parquet")
show("a Dataset", duckdb.query("SELECT min(day) FROM dataset").fetchall())
duckdb.execute("CREATE TABLE t AS SELECT * FROM files")
show("the module", (duckdb.execute("SELECT count(*) FROM t").fetchone(), duckdb.description()))
show("query_df", duckdb.query_df(people, "p", "SELECT max(age) FROM p").fetchall())
show("its connection", duckdb.connect(":default:").table("t").shape)
show("another's", duckdb.sql("SELECT count(*) FROM kept", connection=con).fetchall())

# Databases.
with duckdb.connect("shop.duckdb") as shop:
    shop.execute("CREATE TABLE t AS SELECT 1 AS x").checkpoint()
shop = duckdb.connect("shop.duckdb", read_only=True, config={"threads": 1, "default_order": "desc"})
show("read_only", shop.execute("FROM t").fetchall())
fails("a write", shop.execute, "INSERT INTO t VALUES (2)")
show(
    "config", shop.execute("SELECT current_setting('threads'), range FROM range(2) ORDER BY 2").df()
)
shop.close()
fails("no such database", duckdb.connect, "no.duckdb", read_only=True)
named = duckdb.connect(":memory:named").execute("CREATE TABLE t AS SELECT 7")
show("a named database", duckdb.connect(":memory:named").execute("FROM t").fetchall())
con.close()
fails("closed", con.execute, "SELECT 1")
