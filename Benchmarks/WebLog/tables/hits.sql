-- A month of requests in the order of their times. Ids are spread over all 64 bits. A few
-- visitors, pages and phrases account for most rows, and very many occur once or twice.
SELECT
  sparse(i, 1) AS request_id,
  make_timestamp(1000000 * (1719792000 + i * 2678400 // total)) AS requested_at,
  requested_at::DATE AS day,
  sparse(visitor, 2) AS user_id,
  sparse(visitor * 64 + i * 64 // total, 3) AS session_id,
  pick(visitor, 4, 4294967296)::UINTEGER AS client_ip,
  'country ' || skewed(visitor, 5, 200, 4) AS country,
  'Mozilla/5.0 (' || ['Windows NT 10.0', 'Linux; Android 14; Mobile', 'iPhone; Mobile', 'Macintosh',
    'X11; Linux', 'compatible; crawlbot'][1 + skewed(visitor, 6, 6, 2)]
    || ') Browser/' || 130 - skewed(visitor, 7, 120, 4) || '.' || pick(visitor, 8, 10) AS user_agent,
  'site' || skewed(page, 9, 5000, 4) || '.example' AS host,
  'https://' || host || '/' || word(page, 10) || '/' || word(page, 11) || '-' || page
    || CASE WHEN pick(page, 12, 5) = 0 THEN '?utm_source=' || word(page, 13) ELSE '' END AS url,
  CASE WHEN pick(i, 14, 10) < 6 THEN 'https://' || word(source, 15) || source || '.example/' END AS referrer,
  CASE WHEN pick(i, 16, 8) = 0 THEN word(phrase, 17) || ' ' || word(phrase, 18) || ' ' || phrase
    ELSE '' END AS search_phrase,
  ['GET', 'POST', 'HEAD', 'PUT', 'DELETE'][1 + skewed(i, 19, 5, 12)] AS method,
  [200, 304, 302, 404, 403, 500, 503][1 + skewed(i, 20, 7, 14)]::SMALLINT AS status,
  (200 + skewed(i, 21, 4000000, 6))::INTEGER AS bytes_sent,
  (1 + skewed(i, 22, 30000, 8))::INTEGER AS response_ms,
  [1920, 390, 1366, 412, 1536, 2560, 360, 1280][1 + skewed(visitor, 23, 8, 2)]::SMALLINT AS screen_width,
  pick(i, 24, 16) = 0 AS is_reload
FROM (
  SELECT i, total, skewed(i, 25, total // 5, 3) AS visitor, zipf(i, 26, total // 4) AS page,
    zipf(i, 27, 200000) AS source, zipf(i, 28, total // 10) AS phrase
  FROM numbers)
