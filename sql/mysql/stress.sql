CREATE TABLE stress (k bigint PRIMARY KEY, v text NOT NULL) ENGINE = InnoDB;
SELECT v FROM stress WHERE k = {key};
INSERT INTO stress VALUES ({key}, '{value}') ON DUPLICATE KEY UPDATE v = concat(v, ' {value}');
INSERT INTO stress VALUES ({key}, '{value}') ON DUPLICATE KEY UPDATE v = '{value}';
DELETE FROM stress WHERE k = {key};
