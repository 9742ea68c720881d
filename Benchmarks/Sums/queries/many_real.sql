SELECT max(total) FROM (SELECT sum(real) AS total FROM samples GROUP BY many)
