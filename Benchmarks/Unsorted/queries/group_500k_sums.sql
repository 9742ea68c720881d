WITH result AS (
  SELECT item, sum(quantity) AS n, sum(points) AS a, sum(price) AS b FROM facts GROUP BY item)
SELECT count(*), max(n), max(a), max(b) FROM result
