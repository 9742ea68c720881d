SELECT host, count(*) AS hits, count(DISTINCT session_id) AS sessions, min(url) AS example
FROM hits WHERE url LIKE '%/news/%utm_source=%' AND user_agent NOT LIKE '%bot%'
GROUP BY host ORDER BY hits DESC, host LIMIT 10
