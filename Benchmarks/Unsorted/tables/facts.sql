-- Rows in no order, with keys of every size: dense numbers, numbers spread over 64 bits, and text.
SELECT
  sparse(i, 1) AS id,
  pick(i, 2, 100)::INTEGER AS kind,
  'kind ' || pick(i, 3, 100) AS kind_name,
  CASE WHEN pick(i, 4, 20) > 0 THEN pick(i, 5, 2000)::INTEGER END AS shop,
  pick(i, 6, total // 200)::INTEGER AS item,
  sparse(pick(i, 7, total // 1000), 8) AS seller,
  'buyer ' || pick(i, 9, total // 100) AS buyer_name,
  sparse(pick(i, 10, total // 10), 11) AS basket,
  (1 + pick(i, 12, 10))::INTEGER AS quantity,
  CASE WHEN pick(i, 13, 10) > 0 THEN pick(i, 14, 1000000)::INTEGER END AS points,
  round(1000 * uniform(i, 15), 4) AS price,
  uniform(i, 16) - 0.5 AS score
FROM numbers
