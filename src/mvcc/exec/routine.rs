//! Running a function or a procedure.
//!
//! At read committed, each statement of a volatile routine takes a snapshot of its own. So a function
//! is no more atomic than the same statements sent one by one, though it looks like one step.
//!
//! After a wait the routine runs again from its start. The journal has the result of each statement
//! that had finished, and each error that was caught.

use std::sync::Arc;

use super::variables::{Frame, Variable};
use super::{Executor, Halt, Outcome, Query, read_only_error};
use crate::mvcc::journal::Attempt;
use crate::mvcc::schema::Prepared;
use crate::mvcc::version::Snapshot;
use crate::sql::expr::Source;
use crate::sql::routine::{
    self, Block, Declaration, Iteration, Returns, Routine, Statement, Target,
};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Row, Type, Value};
use crate::sql::{SqlError, SqlResult, SqlState, bind};

const MOST_NESTED_CALLS: usize = 100;
/// A turn of a loop counts as this many rows of work, so that an endless one ends soon.
const ROWS_FOR_A_TURN: usize = 100;

pub(super) struct Call<'c, 'a> {
    executor: &'c mut Executor<'a>,
    routine: &'c Routine,
    pub frame: Frame,
    callers_snapshot: Snapshot,
    result: Vec<Row>,
    row_count: u64,
    /// The error that a handler is dealing with.
    handling: Option<SqlError>,
}

enum Jump {
    None,
    Exit { label: Option<String>, goes_on: bool },
    Return,
}

fn raised(condition: &str, message: &str) -> SqlResult<SqlError> {
    Ok(SqlError::raised(routine::code_of(condition)?, message))
}

impl Executor<'_> {
    pub(super) fn call(
        &mut self,
        routine: &Routine,
        arguments: &[Value],
        snapshot: Snapshot,
    ) -> Outcome<Vec<Row>> {
        if routine.is_strict && arguments.iter().any(Value::is_null) {
            return Ok(Vec::new());
        }
        let (mut frame, mut arguments) = (Frame::default(), arguments.iter().cloned());
        for (at, parameter) in routine.parameters.iter().enumerate() {
            let value = parameter.is_input.then(|| arguments.next()).flatten().unwrap_or_default();
            frame.declare(&format!("${}", at + 1), parameter.declared.clone(), value.clone());
            frame.declare(&parameter.name, parameter.declared.clone(), value);
        }
        Call::new(self, routine, frame, snapshot).run()
    }
}

impl<'c, 'a> Call<'c, 'a> {
    pub fn new(
        executor: &'c mut Executor<'a>,
        routine: &'c Routine,
        mut frame: Frame,
        callers_snapshot: Snapshot,
    ) -> Self {
        frame.declare("found", Type::Bool, Value::Bool(false));
        Self {
            executor,
            routine,
            frame,
            callers_snapshot,
            result: Vec::new(),
            row_count: 0,
            handling: None,
        }
    }

    pub fn run(mut self) -> Outcome<Vec<Row>> {
        if self.executor.calls == MOST_NESTED_CALLS {
            return Err(
                SqlError::limit(format!("{MOST_NESTED_CALLS} calls within each other")).into()
            );
        }
        self.executor.calls += 1;
        let ended = self.block(&self.routine.body);
        self.executor.calls -= 1;
        if !matches!(ended?, Jump::Return) && self.result.is_empty() && !self.routine.returns_set {
            match &self.routine.returns {
                Returns::Value(declared) if declared.ty == Type::Void => {}
                Returns::Value(_) | Returns::Trigger if !self.routine.columns_win => {
                    return Err(
                        raised("2F005", "control reached end of function without RETURN")?.into()
                    );
                }
                _ => self.yield_outputs(),
            }
        }
        Ok(self.result)
    }

    /// Runs one statement to its end, with its own foreign keys and triggers.
    fn query(&mut self, sql: &str, most: usize) -> Outcome<(Arc<Prepared>, Arc<[Row]>, u64)> {
        let (variables, values) = self.frame.visible(self.routine);
        let prepared = self
            .executor
            .schema
            .prepare_within(sql, &variables)
            .map_err(|error| SqlError { position: None, ..error })?;
        let (plan, executor) = (&prepared.plan, &mut *self.executor);
        let (number, known) = executor.journal.begin_inner();
        if let Some((rows, count)) = known {
            return Ok((prepared, rows, count));
        }
        executor.lock_tables(&plan.table_locks, prepared.if_locked)?;
        if plan.writes && !self.routine.is_volatile {
            return Err(SqlError::new(
                SqlState::UNSUPPORTED,
                "only a volatile function may write or lock rows",
            )
            .into());
        } else if plan.writes && executor.txn().is.read_only {
            return Err(read_only_error().into());
        }
        let snapshot = if self.routine.is_volatile {
            executor.next_snapshot()?
        } else {
            self.callers_snapshot
        };
        let callers_events = std::mem::take(&mut executor.events);
        let mut query = Query::new(executor, plan, snapshot);
        query.bind(Source::OWN_ROW, values);
        let ran = query.run(most).and_then(|ran| executor.handle_events().map(|()| ran));
        executor.events = callers_events;
        let (rows, changed) = ran?;
        let count = changed.unwrap_or(rows.len() as u64);
        executor.journal.finish_inner(number, (rows.clone(), count));
        Ok((prepared, rows, count))
    }

    fn value(&mut self, expression: &str) -> Outcome<Value> {
        let (_, rows, _) = self.query(&format!("SELECT {expression}"), 1)?;
        Ok(rows.first().and_then(|row| row.first()).cloned().unwrap_or_default())
    }

    pub fn holds(&mut self, condition: &str) -> Outcome<bool> {
        Ok(self.value(&format!("({condition})::boolean"))?.is_true())
    }

    fn assign(&mut self, into: &[Target], prepared: &Prepared, row: &[Value]) -> SqlResult<()> {
        let plan = &prepared.plan;
        self.frame.assign(
            into,
            &plan.queries[plan.root.0].columns,
            row,
            &self.executor.schema.locale,
        )
    }

    fn set(&mut self, target: &Target, value: Value) -> SqlResult<()> {
        self.frame.assign(std::slice::from_ref(target), &[], &[value], &self.executor.schema.locale)
    }

    fn set_found(&mut self, count: u64) -> SqlResult<()> {
        self.row_count = count;
        self.set(&Target("found".into(), None), Value::Bool(count > 0))
    }

    fn declare(&mut self, Declaration { name, type_name, initial }: &Declaration) -> Outcome<()> {
        let value = initial.as_ref().map(|initial| self.value(initial)).transpose()?;
        if type_name.eq_ignore_ascii_case("record") {
            self.frame.0.push(Variable::Record {
                name: name.clone(),
                fields: Vec::new(),
                is_typed: false,
            });
        } else {
            match bind::type_named(type_name, &self.executor.schema.catalog)? {
                Returns::Row(columns) => {
                    self.frame.0.push(Variable::record(name, columns.into_iter(), None))
                }
                Returns::Value(declared) => self.frame.declare(name, declared, Value::Null),
                Returns::Nothing | Returns::Trigger => {}
            }
        }
        Ok(value.map_or(Ok(()), |value| self.set(&Target(name.clone(), None), value))?)
    }

    fn block(&mut self, block: &Block) -> Outcome<Jump> {
        let outer = self.frame.0.len();
        block.declarations.iter().try_for_each(|declaration| self.declare(declaration))?;
        let jump = if block.handlers.is_empty() {
            self.all(&block.statements)
        } else {
            self.with_handlers(block)
        };
        self.frame.0.truncate(outer);
        Ok(match jump? {
            Jump::Exit { label: Some(label), .. } if block.label.as_ref() == Some(&label) => {
                Jump::None
            }
            other => other,
        })
    }

    /// A block with handlers has a savepoint of its own. What a caught error has undone cannot be
    /// retraced, so the journal forgets it, and notes the error in its place.
    fn with_handlers(&mut self, block: &Block) -> Outcome<Jump> {
        let first_command = self.executor.txn().command + 1;
        let settings = self.executor.state.sessions[self.executor.session].remember();
        let (slot, declared) =
            (self.executor.journal.begin_attempt(first_command, settings), self.frame.0.len());
        let handler = |error: &SqlError| {
            block
                .handlers
                .iter()
                .find(|(names, _)| names.iter().any(|name| routine::catches(name, error)))
        };
        let Attempt { caught, first_command, settings, .. } =
            self.executor.journal.attempt(slot).clone();
        let (error, frame) = match caught {
            Some(caught) => caught,
            None => {
                let error = match (
                    self.all(&block.statements),
                    self.executor.journal.interruption.take(),
                ) {
                    (Ok(jump), _) => return Ok(jump),
                    (Err(Halt::Error(error)), _) | (Err(Halt::Wait(_)), Some(error)) => error,
                    (Err(restart @ Halt::Restart(_)), _) => return Err(restart),
                    (Err(Halt::Wait(mut blocked)), None) => {
                        blocked.may_be_caught = true;
                        return Err(Halt::Wait(blocked));
                    }
                };
                if handler(&error).is_none() {
                    return Err(error.into());
                }
                self.frame.0.truncate(declared);
                if let Some(earlier) = settings {
                    self.executor.state.sessions[self.executor.session].restore(earlier);
                }
                self.executor.state.undo_from(self.executor.session, first_command);
                self.executor.txn_mut().command =
                    self.executor.txn().command.max(first_command) + 1;
                self.executor.journal.fail_attempt(slot, (error.clone(), self.frame.clone()));
                (error, self.frame.clone())
            }
        };
        self.frame = frame;
        self.frame.declare("sqlstate", Type::Text, Value::text(error.code.as_str()));
        self.frame.declare("sqlerrm", Type::Text, Value::text(&*error.message));
        let statements = handler(&error).map_or(&[][..], |(_, statements)| statements);
        let outer = self.handling.replace(error);
        let jump = self.all(statements);
        self.handling = outer;
        jump
    }

    fn all(&mut self, statements: &[Statement]) -> Outcome<Jump> {
        for statement in statements {
            match self.one(statement)? {
                Jump::None => {}
                jump => return Ok(jump),
            }
        }
        Ok(Jump::None)
    }

    fn one(&mut self, statement: &Statement) -> Outcome<Jump> {
        match statement {
            Statement::Block(block) => return self.block(block),
            Statement::Loop { label, over, body } => {
                return self.repeat(label.as_ref(), over, body);
            }
            Statement::Exit { label, goes_on } => {
                return Ok(Jump::Exit { label: label.clone(), goes_on: *goes_on });
            }
            Statement::If(branches) => {
                for (condition, statements) in branches {
                    if condition.as_ref().map_or(Ok(true), |condition| self.holds(condition))? {
                        return self.all(statements);
                    }
                }
            }
            Statement::Sql { sql, into, is_strict, sets_found } => {
                // It stops at the rows that it needs, and so locks no others.
                let (prepared, rows, count) = self.query(
                    sql,
                    if into.is_empty() { usize::MAX } else { 1 + usize::from(*is_strict) },
                )?;
                match count {
                    0 if *is_strict => {
                        return Err(raised("no_data_found", "query returned no rows")?.into());
                    }
                    2.. if !into.is_empty() => {
                        return Err(
                            raised("too_many_rows", "query returned more than one row")?.into()
                        );
                    }
                    _ => self.assign(into, &prepared, rows.first().map_or(&[], |row| row))?,
                }
                if *sets_found {
                    self.set_found(count)?;
                }
            }
            Statement::Yield(None) => self.yield_outputs(),
            Statement::Yield(Some(sql)) => self.yield_rows(sql)?,
            Statement::Return(value) => {
                match value {
                    None if !self.routine.returns_set => self.yield_outputs(),
                    Some(value) if !value.eq_ignore_ascii_case("null") => {
                        self.yield_rows(&format!("SELECT {value}"))?
                    }
                    _ => {}
                }
                return Ok(Jump::Return);
            }
            Statement::RowCount(target) => self.set(target, Value::Int(self.row_count as i64))?,
            Statement::Raise { code, format, arguments } => {
                return Err(self.error(code.as_deref(), format.as_deref(), arguments)?.into());
            }
        }
        Ok(Jump::None)
    }

    fn repeat(
        &mut self,
        label: Option<&String>,
        over: &Iteration,
        body: &[Statement],
    ) -> Outcome<Jump> {
        let outer = self.frame.0.len();
        let source = match over {
            Iteration::Endless => None,
            Iteration::Rows { sql, into, declares } => {
                let (prepared, rows, _) = self.query(sql, usize::MAX)?;
                into.iter()
                    .filter(|_| *declares)
                    .for_each(|Target(name, _)| self.frame.declare(name, Type::Int, Value::Null));
                Some((into, prepared, rows))
            }
        };
        let (mut turns, mut jump) = (0, Jump::None);
        while source.as_ref().is_none_or(|(.., rows)| turns < rows.len()) {
            self.executor.spend(ROWS_FOR_A_TURN)?;
            if let Some((into, prepared, rows)) = &source {
                self.assign(into, prepared, &rows[turns])?;
            }
            turns += 1;
            match self.all(body)? {
                Jump::None => {}
                Jump::Exit { label: wanted, goes_on }
                    if wanted.is_none() || wanted.as_ref() == label =>
                {
                    if !goes_on {
                        break;
                    }
                }
                outward => {
                    jump = outward;
                    break;
                }
            }
        }
        self.frame.0.truncate(outer);
        source.map_or(Ok(()), |_| self.set_found(turns as u64))?;
        Ok(jump)
    }

    fn yield_outputs(&mut self) {
        let outputs = self.routine.parameters.iter().filter(|parameter| parameter.is_output);
        let row: Row = outputs
            .filter_map(|output| self.frame.row(&output.name))
            .map(|value| value[0].clone())
            .collect();
        self.result.extend((!row.is_empty()).then_some(row));
    }

    fn yield_rows(&mut self, sql: &str) -> Outcome<()> {
        if let Some(row) = sql.strip_prefix("SELECT ").and_then(|value| self.frame.whole_row(value))
        {
            self.result.push(row);
            return Ok(());
        }
        let (_, rows, count) =
            self.query(sql, if self.routine.returns_set { usize::MAX } else { 1 })?;
        let (columns, locale) = (self.routine.columns(), &self.executor.schema.locale);
        for row in rows.iter() {
            if row.len() != columns.len() {
                return Err(SqlError::unsupported("returning this in place of a row").into());
            }
            let cells = row.iter().zip(&columns).map(|(value, (_, declared))| {
                cast::cast(value.clone(), declared, Coercion::Assignment, locale)
            });
            self.result.push(cells.collect::<SqlResult<_>>()?);
        }
        Ok(self.set_found(count)?)
    }

    fn error(
        &mut self,
        code: Option<&str>,
        format: Option<&str>,
        arguments: &[String],
    ) -> Outcome<SqlError> {
        let Some(code) = code else {
            return Ok(self.handling.clone().map_or_else(
                || {
                    raised(
                        "0Z002",
                        "RAISE without parameters cannot be used outside an exception handler",
                    )
                },
                Ok,
            )?);
        };
        let condition = self.value(code)?;
        let (mut message, mut arguments) = (String::new(), arguments.iter());
        for (at, part) in
            format.unwrap_or(condition.as_str()).replace("%%", "\0").split('%').enumerate()
        {
            if let Some(argument) = (at > 0).then(|| arguments.next()).flatten() {
                message += &self
                    .value(argument)?
                    .print(&self.executor.schema.locale)
                    .unwrap_or("<NULL>".into());
            }
            message += &part.replace('\0', "%");
        }
        Ok(raised(condition.as_str(), &message)?)
    }
}
