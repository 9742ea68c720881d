SELECT i::INTEGER AS kind, 'family ' || i % 7 AS family, uniform(i, 20) AS rate
FROM numbers WHERE i < 100
