WITH result AS (
  SELECT shop, count(*) AS n, sum(points) AS a, min(price) AS b, max(price) AS c
  FROM facts GROUP BY shop)
SELECT count(*), max(n), max(a), max(b), min(c) FROM result
