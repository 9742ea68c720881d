SELECT host, avg(length(url)) AS characters, count(*) AS hits
FROM hits GROUP BY host HAVING count(*) > 100 ORDER BY characters DESC, host LIMIT 25
