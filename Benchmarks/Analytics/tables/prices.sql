-- Changes of the products' list prices: one for every 10 sales.
SELECT
  make_timestamp(1704067200000000 + 1000 * (i * tick + pick(i, 10, tick))) AS changed_at,
  pick(i, 11, 20000)::INTEGER AS product,
  ((99 + pick(i, 12, 50000)) * 0.01)::DECIMAL(9, 2) AS price
FROM (SELECT i, 31622400000 // total AS tick FROM numbers WHERE i % 10 = 0)
