SELECT referrer, host, count(*) AS hits
FROM hits WHERE referrer IS NOT NULL AND NOT is_reload
GROUP BY referrer, host ORDER BY hits DESC, referrer, host LIMIT 20
