-- Every combination of three dimensions.
SELECT region, category, channel, grouping(region, category, channel) AS level,
  sum(quantity) AS items, avg(amount) AS mean
FROM sales
GROUP BY CUBE (region, category, channel)
ORDER BY ALL
