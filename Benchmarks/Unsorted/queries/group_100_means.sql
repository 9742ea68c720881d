WITH result AS (
  SELECT kind, avg(quantity) AS a, avg(points) AS b, avg(price) AS c FROM facts GROUP BY kind)
SELECT count(*), max(a), max(b), max(c) FROM result
