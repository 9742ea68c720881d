SELECT max(total) FROM (SELECT sum(whole) AS total FROM samples GROUP BY few)
