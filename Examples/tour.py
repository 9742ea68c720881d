"""A tour of Kiln from Python. It needs `pip install kiln-sql pandas`, and uses a GPU if it can."""

import datetime
import tempfile
from pathlib import Path

import kiln
import numpy
import pandas

ORDERS = 1_000_000

# A variable is a table.
shops = pandas.DataFrame({"shop": [0, 1, 2], "city": ["Oslo", "Lima", "Pune"]})
print(kiln.sql("FROM shops WHERE city <> 'Lima'"), end="\n\n")

with kiln.connect() as db, tempfile.TemporaryDirectory() as folder:
    print("Running on", db.device)

    # Registered columns stay on the device, so only the first query loads and compiles.
    random = numpy.random.default_rng(1)
    first_day = numpy.datetime64("2024-01-01")
    orders = {
        "shop": random.integers(0, 3, ORDERS),
        "cents": random.integers(100, 10_000, ORDERS),
        "day": first_day + random.integers(0, 366, ORDERS),
    }
    db.register("orders", orders)
    db.register("shops", shops)
    query = """
        SELECT city, count(*) AS orders, sum(cents) * 0.01 AS revenue
        FROM orders JOIN shops USING (shop)
        WHERE day >= $since GROUP BY city ORDER BY revenue DESC
    """
    summer = {"since": datetime.date(2024, 6, 1)}
    for _ in range(2):
        result = db.sql(query, summer)
        print(f"loading {result.load_ms:.1f} ms, compiling {result.compile_ms:.1f} ms")
    print(result, db.explain(query, summer), sep="\n\n")
    assert result.pandas().orders.sum() == (orders["day"] >= numpy.datetime64("2024-06-01")).sum()

    # The query inside COPY is Kiln's too, and a file is a table.
    path = str(Path(folder) / "daily.parquet")
    db.sql(f"COPY (SELECT day, sum(cents)::BIGINT AS cents FROM orders GROUP BY day) TO '{path}'")
    db.register("daily", path)
    assert db.sql("SELECT sum(cents) FROM daily").fetchone() == (orders["cents"].sum(),)

    # What Kiln cannot compile runs in DuckDB, on the same tables.
    cities = db.sql("SELECT list(city ORDER BY city) FROM shops")
    print(cities.fetchall(), "came from DuckDB:", cities.fallback_reason)

    # Columns can stay on the device, for torch.from_dlpack or cupy.from_dlpack.
    features = db.tensors("SELECT dayofweek(day) AS weekday, ln(cents) AS size FROM orders")
    if db.device.startswith("CPU"):
        print("Mean size:", numpy.from_dlpack(features["size"]).mean())

    # Errors have types, and leave the connection as it was.
    try:
        db.sql("SELECT cents::TINYINT FROM orders")
    except kiln.ExecutionError as error:
        print("As expected:", error)
