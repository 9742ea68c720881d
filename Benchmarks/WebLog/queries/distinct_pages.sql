SELECT count(DISTINCT url) AS pages, count(DISTINCT search_phrase) AS phrases FROM hits
