WITH result AS (
  SELECT kind, kind_name, sum(quantity) AS n, sum(price) AS a FROM facts GROUP BY kind, kind_name)
SELECT count(*), max(n), max(a) FROM result
