-- Each statement makes one Parquet file. {rows} is the size of the largest.

-- facts
SELECT i AS id,
       (hash(i) % 100)::INTEGER AS few,
       (hash(i, 1) % ({rows} // 10))::BIGINT AS many,
       -- Half of the rows have one key.
       CASE WHEN i % 2 = 0 THEN 0 ELSE (hash(i, 2) % ({rows} // 10))::BIGINT END AS skewed,
       TIMESTAMP '2024-01-01' + to_seconds(i) AS moment,
       (hash(i, 3) % 100000 / 100)::DECIMAL(9, 2) AS price,
       hash(i, 4) % 1000003 / 7 AS x,
       'kind ' || hash(i, 5) % 50 AS kind,
       'https://example.com/item/' || hex(hash(i, 6)) AS url
FROM range({rows}) r(i);

-- keys
SELECT i AS many, i * 10 AS low, i * 10 + i % 10 AS high, 'name ' || i AS name
FROM range({rows} // 10) r(i);

-- documents
SELECT i AS id, i % 100 AS few, repeat(md5(i::TEXT), 320) AS body FROM range({rows} // 200) r(i);

-- wide
SELECT i AS id, i % 100 AS few, {wide_columns} FROM range({rows} // 50) r(i);
