//! The workload's SQL. Each dialect's file has five statements, one to a line: create the table,
//! read a key, append to it, write it, and remove it.

use crate::engine::{Dialect, Request};
use crate::history::Workload;

pub struct Statements {
    /// With blanks for the key and the value, which change nothing about what a statement does.
    lines: Vec<(&'static str, Request)>,
    workload: Workload,
}

fn filled(line: &str, key: u64, value: u32) -> String {
    line.replace("{key}", &key.to_string()).replace("{value}", &value.to_string())
}

impl Statements {
    pub fn new(dialect: Dialect, workload: Workload) -> Self {
        let file = match dialect {
            Dialect::Postgres | Dialect::Sqlite => include_str!("../../sql/postgres/stress.sql"),
            Dialect::Mysql => include_str!("../../sql/mysql/stress.sql"),
        };
        let lines = file.lines().map(|line| line.trim_end_matches(';'));
        Self {
            lines: lines.map(|line| (line, Request::new(&filled(line, 0, 0)))).collect(),
            workload,
        }
    }

    fn fill(&self, line: usize, key: u64, value: u32) -> Request {
        let (line, sample) = &self.lines[line];
        Request { sql: filled(line, key, value).into(), ..sample.clone() }
    }

    pub fn create(&self) -> Request {
        self.fill(0, 0, 0)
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
