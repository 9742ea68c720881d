WITH result AS (
  SELECT kind, shop, item, count(*) AS n, sum(price) AS a FROM facts GROUP BY kind, shop, item)
SELECT count(*), max(n), max(a) FROM result
