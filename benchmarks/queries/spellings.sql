-- Three questions over the tables of workload.sql, each asked in several ways. A name is the question, `__`, the way.

-- name: orders__large_first
SELECT o_orderpriority, sum(o_totalprice) AS total FROM sales.orders
JOIN crm.customer ON c_custkey = o_custkey JOIN crm.nation ON n_nationkey = c_nationkey
WHERE n_name = 'PERU' GROUP BY ALL;

-- name: orders__small_first
SELECT o_orderpriority, sum(o_totalprice) AS total FROM crm.nation
JOIN crm.customer ON n_nationkey = c_nationkey JOIN sales.orders ON c_custkey = o_custkey
WHERE n_name = 'PERU' GROUP BY ALL;

-- name: orders__commas
SELECT o_orderpriority, sum(o_totalprice) AS total FROM crm.nation, sales.orders, crm.customer
WHERE c_custkey = o_custkey AND n_name = 'PERU' AND n_nationkey = c_nationkey GROUP BY ALL;

-- name: orders__outer_joins
SELECT o_orderpriority, sum(o_totalprice) AS total FROM sales.orders
LEFT JOIN crm.customer ON c_custkey = o_custkey LEFT JOIN crm.nation ON n_nationkey = c_nationkey
WHERE n_name = 'PERU' GROUP BY ALL;

-- name: orders__in
SELECT o_orderpriority, sum(o_totalprice) AS total FROM sales.orders
WHERE o_custkey IN (
  SELECT c_custkey FROM crm.customer WHERE c_nationkey IN (SELECT n_nationkey FROM crm.nation WHERE n_name = 'PERU'))
GROUP BY ALL;

-- name: orders__exists
SELECT o_orderpriority, sum(o_totalprice) AS total FROM sales.orders
WHERE EXISTS (FROM crm.customer, crm.nation WHERE c_custkey = o_custkey AND n_nationkey = c_nationkey AND n_name = 'PERU')
GROUP BY ALL;

-- name: orders__with
WITH everything AS (FROM sales.orders JOIN crm.customer ON c_custkey = o_custkey),
  located AS (FROM everything JOIN crm.nation ON n_nationkey = c_nationkey)
SELECT o_orderpriority, sum(o_totalprice) AS total FROM located WHERE n_name = 'PERU' GROUP BY ALL;

-- name: lines__by_source
SELECT l_shipmode, count(*) AS lines FROM sales.lineitem JOIN sales.orders ON o_orderkey = l_orderkey
JOIN crm.customer ON c_custkey = o_custkey JOIN parts.part ON p_partkey = l_partkey
WHERE c_acctbal > 9500 AND p_size < 10 GROUP BY ALL;

-- name: lines__interleaved
SELECT l_shipmode, count(*) AS lines FROM sales.orders, parts.part, crm.customer, sales.lineitem
WHERE p_size < 10 AND p_partkey = l_partkey AND c_custkey = o_custkey AND c_acctbal > 9500 AND l_orderkey = o_orderkey
GROUP BY ALL;

-- name: lines__nested
SELECT l_shipmode, count(*) AS lines
FROM (FROM sales.lineitem JOIN parts.part ON p_partkey = l_partkey WHERE p_size < 10)
JOIN (FROM crm.customer JOIN sales.orders ON c_custkey = o_custkey WHERE c_acctbal > 9500) ON l_orderkey = o_orderkey
GROUP BY ALL;

-- name: lines__in
SELECT l_shipmode, count(*) AS lines FROM sales.lineitem
WHERE l_partkey IN (SELECT p_partkey FROM parts.part WHERE p_size < 10)
  AND l_orderkey IN (
    SELECT o_orderkey FROM sales.orders WHERE o_custkey IN (SELECT c_custkey FROM crm.customer WHERE c_acctbal > 9500))
GROUP BY ALL;

-- name: latest__join
SELECT c_name, max(o_orderdate) AS latest FROM crm.customer LEFT JOIN sales.orders ON o_custkey = c_custkey
WHERE c_acctbal > 9000 GROUP BY c_name;

-- name: latest__subquery
SELECT c_name, (SELECT max(o_orderdate) FROM sales.orders WHERE o_custkey = c_custkey) AS latest
FROM crm.customer WHERE c_acctbal > 9000;

-- name: latest__grouped_first
SELECT c_name, latest FROM (SELECT o_custkey, max(o_orderdate) AS latest FROM sales.orders GROUP BY ALL)
RIGHT JOIN crm.customer ON o_custkey = c_custkey WHERE c_acctbal > 9000;
