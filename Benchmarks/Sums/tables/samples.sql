-- Floats that use all their bits, and integers that take as many bytes and need one plain addition.
SELECT
  1000 * uniform(i, 1) AS real,
  pick(i, 2, 1::BIGINT << 34) AS whole,
  pick(i, 3, 4)::INTEGER AS few,
  pick(i, 4, 10000)::INTEGER AS several,
  pick(i, 5, total // 100)::INTEGER AS many
FROM numbers
