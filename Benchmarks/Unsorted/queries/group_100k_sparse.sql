WITH result AS (
  SELECT seller, count(*) AS n, sum(points) AS a, avg(score) AS b FROM facts GROUP BY seller)
SELECT count(*), max(n), max(a), max(b) FROM result
