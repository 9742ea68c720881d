-- Each task is a script under its name. The rows of its last statement are fetched.

-- scan_all
FROM facts;
-- filter_few
SELECT * FROM facts WHERE many = 7;
-- filter_most
SELECT id, price * 2 AS twice, url FROM facts WHERE few > 9;
-- series
SELECT i, i * 3 AS a, i % 1000 AS b FROM range({rows} * 5) r(i);
-- offset
SELECT id, url FROM facts WHERE few > 9 LIMIT 10 OFFSET {rows} // 2;
-- text_functions
SELECT max(length(upper(url) || kind)), count(*) FILTER (url LIKE '%AB%C') FROM facts;
-- regular_expression
SELECT count(*) FROM facts WHERE regexp_matches(url, '[A-C]{3}[0-9]+$');
-- long_in_list
SELECT count(*) FROM facts WHERE many IN ({in_list});
-- group_few
SELECT few, kind, count(*), sum(price), avg(x) FROM facts GROUP BY ALL;
-- group_many
SELECT many, count(*), sum(x), max(url) FROM facts GROUP BY ALL;
-- group_skewed
SELECT skewed, sum(x), min(url) FROM facts GROUP BY ALL;
-- group_text
SELECT count(*) FROM (SELECT url FROM facts GROUP BY ALL);
-- count_distinct
SELECT few, count(DISTINCT many), count(DISTINCT skewed) FROM facts GROUP BY ALL;
-- medians
SELECT few, median(x), quantile_cont(price, 0.9), mode(kind) FROM facts GROUP BY ALL;
-- string_agg
SELECT max(length(s)) FROM (SELECT string_agg(kind, ',' ORDER BY id) AS s FROM facts GROUP BY skewed);
-- cube
SELECT few, kind, sum(price) FROM facts GROUP BY CUBE (few, kind);
-- join
SELECT id, name FROM facts JOIN keys USING (many);
-- join_skewed
SELECT count(*), max(f.x) FROM keys k JOIN facts f ON f.skewed = k.many WHERE k.high % 3 = 0;
-- join_text
SELECT count(*), sum(b.price) FROM facts a JOIN facts b USING (url);
-- join_full
SELECT count(f.id), count(k.many) FROM facts f FULL JOIN keys k ON f.many = k.low;
-- semi_chain_skewed
SELECT count(*) FROM facts a WHERE skewed IN (
  SELECT skewed FROM facts b WHERE few < 50 AND skewed IN (
    SELECT skewed FROM facts c WHERE few < 20 AND skewed IN (SELECT skewed FROM facts WHERE few < 5)));
-- exists_skewed
SELECT count(*) FROM facts a
WHERE few < 10 AND EXISTS (FROM facts b WHERE b.skewed = a.skewed AND b.few > 5
                           AND EXISTS (FROM facts c WHERE c.skewed = b.skewed AND c.few = 9));
-- not_in
SELECT count(*) FROM facts WHERE skewed NOT IN (SELECT low FROM keys);
-- greater_than_any
SELECT count(*) FROM facts WHERE id > ANY (SELECT high FROM keys WHERE many > 100);
-- correlated
SELECT count(*) FROM facts a WHERE x > (SELECT avg(x) FROM facts b WHERE b.many = a.many);
-- range_join
SELECT count(*), sum(low) FROM facts JOIN keys ON id BETWEEN low AND high WHERE few < 20;
-- band_join
SELECT count(*) FROM keys a JOIN keys b ON b.high BETWEEN a.low - 25 AND a.low + 25;
-- interval_join
SELECT count(*) FROM keys a LEFT JOIN keys b ON a.low + 5 <= b.high AND a.high + 5 >= b.low;
-- asof_join
SELECT count(*), sum(high) FROM facts ASOF JOIN keys ON id >= low;
-- cross_join
SELECT a.id, b.many FROM facts a, keys b WHERE a.id < {rows} // 100 AND b.many < 300;
-- sort
SELECT id, x, kind FROM facts ORDER BY x, id;
-- sort_text
SELECT url FROM facts ORDER BY url;
-- top_n
SELECT * FROM facts ORDER BY x DESC, id LIMIT 10;
-- top_n_worst_order
SELECT i FROM range({rows} * 50) r(i) ORDER BY i * 2 DESC LIMIT 10;
-- top_n_text
SELECT url FROM facts ORDER BY url DESC LIMIT 100;
-- union_all
SELECT id, x FROM facts WHERE few < 50 UNION ALL SELECT id, x FROM facts WHERE few > 20;
-- set_operations
SELECT count(*) FROM (SELECT many FROM facts UNION SELECT low FROM keys EXCEPT SELECT skewed FROM facts);
-- window_rank
SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY skewed ORDER BY x) AS n FROM facts);
-- window_lag
SELECT sum(x - y) > 0 FROM (SELECT x, lag(x) OVER (PARTITION BY few ORDER BY id) AS y FROM facts);
-- windows_of_many_frames
SELECT max(COLUMNS(*)) FROM (SELECT {moving_averages} FROM facts);
-- windows_of_many_columns
SELECT max(COLUMNS(*)) FROM (
  SELECT avg(COLUMNS('c[0-9]$|c1[01]$')) OVER (ORDER BY id ROWS 9 PRECEDING)
  FROM wide, range(10));
-- wide_scan
FROM wide WHERE few > 9;
-- wide_totals
SELECT avg(COLUMNS('c.*')), stddev(COLUMNS('c.*')) FROM wide;
-- wide_groups
SELECT few, sum(COLUMNS('c.*')), max(COLUMNS('c.*')) FROM wide GROUP BY few;
-- wide_sort
FROM wide ORDER BY c7;
-- long_scan
FROM documents WHERE few > 9;
-- long_search
SELECT count(*) FROM documents WHERE body LIKE '%abcde%' OR contains(body, 'fffff');
-- long_functions
SELECT max(length(upper(body))), max(length(replace(body, 'a', 'xy'))), max(right(body, 5)) FROM documents;
-- long_group
SELECT count(DISTINCT body), max(length(body)), max(body) < 'g' FROM documents;
-- long_join
SELECT count(*) FROM documents a JOIN documents b USING (body);
-- long_sort
SELECT id FROM documents ORDER BY body;
-- fallback
SELECT id, md5(url) AS digest FROM facts WHERE few < 50;
-- copy_parquet
COPY (SELECT id, price * 2 AS twice, url FROM facts WHERE few > 9) TO 'out.parquet';
-- copy_csv
COPY (SELECT id, name, price FROM facts JOIN keys USING (many)) TO 'out.csv';
-- create_table
CREATE TABLE t AS SELECT id, x + 1 AS y, url FROM facts WHERE few > 9;
-- insert_select
CREATE TABLE t (many BIGINT, total DOUBLE);
INSERT INTO t SELECT many, sum(x) FROM facts GROUP BY ALL;
-- appends
CREATE TABLE t AS SELECT id, few, x FROM facts;
{repeat 10: INSERT INTO t VALUES (-{n}, 1, 1); SELECT few, max(x), sum(id) FROM t GROUP BY ALL;}
-- updates
CREATE TABLE t AS SELECT id, few, x FROM facts;
{repeat 10: UPDATE t SET x = 0 WHERE id = {n}000; SELECT few, max(x), sum(id) FROM t GROUP BY ALL;}
-- deletes
CREATE TABLE t AS SELECT id, few, x FROM facts;
{repeat 10: DELETE FROM t WHERE id = {n}000; SELECT few, max(x), sum(id) FROM t GROUP BY ALL;}
-- transactions
CREATE TABLE t AS SELECT id, few, x FROM facts;
{repeat 10: BEGIN; INSERT INTO t VALUES (-{n}, 1, 1); SELECT few, max(x) FROM t GROUP BY ALL; COMMIT;}
SELECT count(*) FROM t;
-- merge
CREATE TABLE t AS SELECT many, 0 AS n FROM keys;
MERGE INTO t USING (SELECT many, count(*) AS n FROM facts GROUP BY ALL) s USING (many)
WHEN MATCHED THEN UPDATE SET n = s.n;
UPDATE t SET n = s.n FROM (SELECT skewed, count(*) AS n FROM facts GROUP BY ALL) s WHERE many = skewed;
-- lookups
CREATE TABLE t (id BIGINT PRIMARY KEY, url TEXT);
INSERT INTO t SELECT low, name FROM keys;
{repeat 300: SELECT url FROM t WHERE id = {n}0;}
-- small_writes
CREATE TABLE t (id INTEGER, note TEXT);
{repeat 300: INSERT INTO t VALUES ({n}, 'a'); UPDATE t SET note = 'b' WHERE id = {n};}
-- definitions
{repeat 100: CREATE TABLE t{n} AS SELECT {n} AS v; CREATE VIEW v{n} AS FROM t{n}; SET VARIABLE a = {n};}
