CREATE TABLE stress (k bigint PRIMARY KEY, v text NOT NULL);
SELECT v FROM stress WHERE k = {key};
INSERT INTO stress VALUES ({key}, '{value}') ON CONFLICT (k) DO UPDATE SET v = stress.v || ' {value}';
INSERT INTO stress VALUES ({key}, '{value}') ON CONFLICT (k) DO UPDATE SET v = '{value}';
DELETE FROM stress WHERE k = {key};
