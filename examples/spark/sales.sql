CREATE TABLE shops (id INT, city STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' STORED AS TEXTFILE;
CREATE TABLE sales (shop INT, amount BIGINT) PARTITIONED BY (year INT) STORED AS ORC;

INSERT INTO shops VALUES (0, 'Lagos'), (1, 'Lima'), (2, 'Oslo'), (3, 'Lima');
SET hive.exec.dynamic.partition.mode=nonstrict;
INSERT OVERWRITE TABLE sales PARTITION (year) SELECT id % 4, id, 2023 + id % 3 FROM range(0, 10000, 1, 2);

SELECT city, year, count(*), sum(amount)
FROM sales JOIN shops ON sales.shop = shops.id
WHERE year > 2023
GROUP BY city, year
ORDER BY city, year;
