WITH result AS (
  SELECT basket, count(*) AS n, sum(price) AS a, max(points) AS b FROM facts GROUP BY basket)
SELECT count(*), max(n), max(a), max(b) FROM result
