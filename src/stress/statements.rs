//! The workload's SQL. Each dialect's file has five statements, one to a line: create the table,
//! read a key, append to it, write it, and remove it.

use itertools::Itertools;

use crate::engine::{Dialect, Request};
use crate::history::Workload;

pub struct Statements {
    pub create: Request,
    read: Template,
    write: Template,
    remove: Template,
}

/// A statement with blanks for the key and the value, which change nothing about what it does.
struct Template {
    sql: &'static str,
    sample: Request,
}

fn filled(sql: &str, key: u64, value: u32) -> String {
    sql.replace("{key}", &key.to_string()).replace("{value}", &value.to_string())
}

impl Template {
    fn new(sql: &'static str) -> Self {
        Self { sql, sample: Request::new(&filled(sql, 0, 0)) }
    }

    fn fill(&self, key: u64, value: u32) -> Request {
        Request { sql: filled(self.sql, key, value).into(), ..self.sample.clone() }
    }
}

impl Statements {
    pub fn new(dialect: Dialect, workload: Workload) -> Self {
        let file = match dialect {
            Dialect::Postgres | Dialect::Sqlite => include_str!("../../sql/postgres/stress.sql"),
            Dialect::Mysql => include_str!("../../sql/mysql/stress.sql"),
        };
        let lines = file.lines().map(|line| line.trim_end_matches(';'));
        let [create, read, append, write, remove] =
            lines.collect_array().expect("it has five lines");
        Self {
            create: Request::new(create),
            read: Template::new(read),
            write: Template::new(if workload == Workload::ListAppend { append } else { write }),
            remove: Template::new(remove),
        }
    }

    pub fn read(&self, key: u64) -> Request {
        self.read.fill(key, 0)
    }

    pub fn write(&self, key: u64, value: u32) -> Request {
        self.write.fill(key, value)
    }

    pub fn remove(&self, key: u64) -> Request {
        self.remove.fill(key, 0)
    }
}
