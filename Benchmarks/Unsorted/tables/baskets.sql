SELECT sparse(i, 11) AS basket, pick(i, 26, 1000)::INTEGER AS till, uniform(i, 27) AS weight,
  'note ' || pick(i, 28, total) AS note
FROM numbers WHERE i < total // 10 AND pick(i, 29, 10) > 0
