create table notes (id int primary key, words int);
insert into notes values (1, 10);
begin; set transaction isolation level repeatable read; -- T1
update notes set words = 11 where id = 1; -- T2
select * from notes; -- T1
commit; -- T1
