//! The workload's SQL. Each dialect's file has five statements, one to a line: create the table,
//! read a key, append to it, write it, and remove it.

use crate::engine::{Dialect, Request};
use crate::history::Workload;

pub struct Statements {
    lines: Vec<&'static str>,
    workload: Workload,
}

impl Statements {
    pub fn new(dialect: Dialect, workload: Workload) -> Self {
        let file = match dialect {
            Dialect::Postgres | Dialect::Sqlite => include_str!("../../sql/postgres/stress.sql"),
            Dialect::Mysql => include_str!("../../sql/mysql/stress.sql"),
        };
        Self { lines: file.lines().map(|line| line.trim_end_matches(';')).collect(), workload }
    }

    fn fill(&self, line: usize, key: u64, value: u32) -> Request {
        let sql = self.lines[line].replace("{key}", &key.to_string());
        Request::new(&sql.replace("{value}", &value.to_string()))
    }

    pub fn create(&self) -> Request {
        Request::new(self.lines[0])
    }

    pub fn read(&self, key: u64) -> Request {
        self.fill(1, key, 0)
    }

    pub fn write(&self, key: u64, value: u32) -> Request {
        self.fill(if self.workload == Workload::ListAppend { 2 } else { 3 }, key, value)
    }

    pub fn remove(&self, key: u64) -> Request {
        self.fill(4, key, 0)
    }
}
