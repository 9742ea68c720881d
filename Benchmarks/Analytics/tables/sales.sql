-- A year of sales in the order of their times, which all differ. Customers buy 100 times on
-- average, and some customers and products far more often than others.
SELECT
  i AS id,
  make_timestamp(1704067200000000 + 1000 * (i * tick + pick(i, 1, tick))) AS sold_at,
  skewed(i, 2, total // 100, 2)::INTEGER AS customer,
  skewed(i, 3, 20000, 2)::INTEGER AS product,
  'category ' || product % 40 AS category,
  pick(i, 4, 1000)::SMALLINT AS store,
  ['north', 'south', 'east', 'west', 'centre', 'coast', 'islands', 'abroad'][1 + store % 8] AS region,
  ['web', 'app', 'shop', 'phone'][1 + skewed(i, 5, 4, 2)] AS channel,
  (1 + skewed(i, 6, 20, 3))::INTEGER AS quantity,
  ((99 + skewed(i, 7, 200000, 3)) * 0.01)::DECIMAL(9, 2) AS amount,
  CASE WHEN pick(i, 8, 10) > 0 THEN 1 + 120 * pow(uniform(i, 9), 2) END AS delivery_hours
FROM (SELECT i, total, 31622400000 // total AS tick FROM numbers)
