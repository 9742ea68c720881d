WITH result AS (SELECT kind_name, sum(quantity) AS n FROM facts GROUP BY kind_name)
SELECT count(*), max(n) FROM result
