//! Playing each session alone on the dump, to learn its keys and to see that it runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::keys::{Keys, Played, Schema};
use super::session::Session;
use super::{Options, Warnings, write};
use crate::engine::{Dialect, Engine, EngineChoice, SessionId};
use crate::error::{Error, Result};
use crate::lab::{Experiment, Trace};
use crate::scenario::{self, Includes, Scenario, Script};
use crate::sql::command::Isolation;

struct Rehearsal<'a> {
    engine: Box<dyn Engine>,
    first: &'a Arc<Scenario>,
    options: &'a Options<'a>,
}

/// Turns the sessions' keys into variables, and gives the engine that ran them, if any could.
pub fn rehearse(
    sessions: &mut [Session],
    dialect: Dialect,
    options: &Options,
    warnings: &mut Warnings,
) -> Result<Option<String>> {
    let includes = Includes::of_setups(options.setups)?;
    let first = Script::parse_with("import", "the scenario", &write::steps(sessions, 1), includes)?
        .into_scenario("import")?;
    let usual: &[&str] = match dialect {
        Dialect::Postgres => &["mvcc", "postgres"],
        Dialect::Mysql if first.dumps().is_some_and(|dumps| dumps.is_mariadbs()) => {
            &["mariadb", "mysql"]
        }
        Dialect::Mysql => &["mysql", "mariadb"],
        Dialect::Sqlite => &["sqlite"],
    };
    let choices: Vec<EngineChoice> = match options.engine {
        Some(choice) if choice.profile.dialect != dialect => {
            return Err(Error::new(format!(
                "the log has the SQL of {}, which {} does not take",
                dialect.engine(),
                choice.name()
            )));
        }
        Some(choice) => vec![choice.clone()],
        None => usual.iter().map(|name| name.parse()).try_collect()?,
    };
    let mut refusals = Vec::new();
    for choice in choices {
        let played = choice.start(options.cancel).and_then(|engine| {
            Rehearsal { engine, first: &first, options }.play(sessions, warnings)
        });
        options.cancel.check()?;
        match played {
            Ok(()) => return Ok(Some(choice.name())),
            Err(error) if options.engine.is_some() => return Err(error),
            Err(error) => refusals.push(format!("{}: {}", choice.name(), error.message())),
        }
    }
    warnings.push(format!(
        "the requests could not be played, so any generated keys are still literals. {}",
        refusals.join("; ")
    ));
    Ok(None)
}

impl Rehearsal<'_> {
    fn experiment(&self, sessions: &[Session]) -> Result<Experiment> {
        let level = self.engine.identity().profile.level_for(Isolation::ReadCommitted);
        Ok(Experiment::new(
            self.first.with_text(write::steps(sessions, 1))?,
            level,
            self.options.cancel,
        ))
    }

    fn alone(&mut self, experiment: &Experiment, session: usize) -> Result<Trace> {
        experiment
            .play_in_a_row(&mut *self.engine, &[SessionId::new(session)], BTreeMap::new())?
            .ok_or_else(|| Error::new("a request waits for ever, even alone"))
    }

    fn play(&mut self, sessions: &mut [Session], warnings: &mut Warnings) -> Result<()> {
        let dialect = self.engine.identity().profile.dialect;
        let tables = self.experiment(sessions)?.reset(&mut *self.engine)?.tables;
        let foreign_keys = scenario::foreign_keys(&self.first.setup, dialect);
        let schema = Schema { dialect, tables, rows: self.engine.dump()?, foreign_keys };
        let keys =
            sessions.iter().map(|session| Keys::of(&session.statements, &schema)).collect_vec();
        let rewritten = |at: usize, played: Option<&Played>| Session {
            statements: keys[at].rewritten(played),
            ..sessions[at].clone()
        };

        let guessed =
            self.experiment(&(0..sessions.len()).map(|at| rewritten(at, None)).collect_vec())?;
        let named = (0..sessions.len())
            .map(|at| Ok(rewritten(at, Some(&results(&self.alone(&guessed, at)?)))));
        let named: Vec<Session> = named.collect::<Result<_>>()?;

        let (experiment, mut failures) = (self.experiment(&named)?, Vec::new());
        experiment.reset(&mut *self.engine)?;
        experiment.check_steps(&mut *self.engine)?;
        for (at, session) in named.iter().enumerate() {
            let trace = self.alone(&experiment, at)?;
            let statuses = trace.statuses(&experiment.scenario);
            let mut outcomes =
                experiment.scenario.program(SessionId::new(at)).zip(&session.statements);
            failures.extend(outcomes.find_map(|(step, logged)| {
                let error = statuses[step].error.filter(|_| logged.error.is_none())?;
                Some(format!(
                    "{}, line {}: played alone on the dump, this statement fails: {}. Is the dump from just before the request?",
                    session.source, logged.line, error.message
                ))
            }));
        }
        failures.into_iter().for_each(|failure| warnings.push(failure));
        sessions.clone_from_slice(&named);
        Ok(())
    }
}

/// Each result column's values, by its name.
fn results(trace: &Trace) -> Played {
    let answers = trace.ops.iter().filter_map(|op| op.reply.outcome.as_ref().ok());
    let columns = answers.flat_map(|answer| {
        let values = |at: usize| answer.rows.iter().filter_map(|row| row[at].clone()).collect();
        answer
            .columns
            .as_deref()
            .unwrap_or_default()
            .iter()
            .enumerate()
            .map(move |(at, column)| (column.name.clone(), values(at)))
    });
    columns.collect()
}
