//! Playing each session alone on the dump, to learn its keys and to see that it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::keys::{Keys, Played};
use super::schema::Schema;
use super::session::Session;
use super::statement::Logged;
use super::{Options, Warnings, copies, doubts, write};
use crate::cancel::Cancel;
use crate::engine::{Dialect, Engine, EngineChoice, SessionId};
use crate::error::{Error, Result};
use crate::lab::{Experiment, Trace};
use crate::scenario::{self, Includes, Scenario, Script};
use crate::sql::command::Isolation;

struct Rehearsal<'a> {
    engine: &'a mut dyn Engine,
    first: &'a Arc<Scenario>,
    cancel: &'a Cancel,
}

/// For programs that came from elsewhere than a log. A statement that is added has the line of the one before it.
pub fn with_variables_for_keys(
    programs: Vec<Vec<Logged>>,
    includes: Includes,
    engine: &mut dyn Engine,
    cancel: &Cancel,
) -> Result<Vec<Vec<Logged>>> {
    let session = |(at, statements)| {
        let name = format!("s{at}");
        Session { source: name.clone(), name, statements, retries: false }
    };
    let sessions = programs.into_iter().enumerate().map(session).collect_vec();
    let mut rehearsal = Rehearsal { engine, first: &scenario_of(&sessions, includes)?, cancel };
    let schema = rehearsal.schema(&sessions)?;
    Ok(rehearsal
        .with_variables(&sessions, &schema)?
        .into_iter()
        .map(|session| session.statements)
        .collect())
}

fn scenario_of(sessions: &[Session], includes: Includes) -> Result<Arc<Scenario>> {
    Script::parse_with("import", "the scenario", &write::steps(sessions), includes)?
        .into_scenario("import")
}

/// Gives the engine that could run the sessions, if any, and their copies with variables for keys.
pub fn rehearse(
    sessions: &[Session],
    dialect: Dialect,
    options: &Options,
    warnings: &mut Warnings,
) -> Result<Option<(String, Vec<Session>)>> {
    let first = scenario_of(sessions, Includes::of_setups(options.setups)?)?;
    let usual: &[&str] = match dialect {
        Dialect::Postgres => &["mvcc", "postgres"],
        Dialect::Mysql if first.dumps().is_some_and(|dumps| dumps.is_mariadbs()) => {
            &["mariadb", "mysql", "innodb"]
        }
        Dialect::Mysql => &["mysql", "mariadb", "innodb"],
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
        let played = choice.start(options.cancel).and_then(|mut engine| {
            Rehearsal { engine: &mut *engine, first: &first, cancel: options.cancel }.play(
                sessions,
                options.copies,
                warnings,
            )
        });
        options.cancel.check()?;
        match played {
            Ok(sessions) => return Ok(Some((choice.name(), sessions))),
            Err(error) if options.engine.is_some() => return Err(error),
            Err(error) => refusals.push(format!("{}: {}", choice.name(), error.message())),
        }
    }
    warnings.doubt(format!(
        "the requests could not be played, so any generated keys are still literals. {}",
        refusals.join("; ")
    ));
    Ok(None)
}

impl Rehearsal<'_> {
    fn experiment(&self, sessions: &[Session]) -> Result<Experiment> {
        let level = self.engine.identity().profile.level_for(Isolation::ReadCommitted);
        Ok(Experiment::new(self.first.with_text(write::steps(sessions))?, level, self.cancel))
    }

    fn in_a_row(&mut self, experiment: &Experiment, sessions: &[usize]) -> Result<Trace> {
        let order = sessions.iter().copied().map(SessionId::new).collect_vec();
        // One that waits for ever shows nothing here, and `explore` will say why.
        Ok(experiment
            .play_in_a_row(&mut *self.engine, &order, BTreeMap::new())?
            .unwrap_or_default())
    }

    fn schema(&mut self, sessions: &[Session]) -> Result<Schema> {
        let dialect = self.engine.identity().profile.dialect;
        let tables = self.experiment(sessions)?.reset(&mut *self.engine)?.tables;
        let foreign_keys = scenario::foreign_keys(&self.first.setup, dialect);
        Ok(Schema { dialect, tables, rows: self.engine.dump()?, foreign_keys })
    }

    /// `count` is the number of copies of each.
    fn play(
        &mut self,
        sessions: &[Session],
        count: usize,
        warnings: &mut Warnings,
    ) -> Result<Vec<Session>> {
        let schema = self.schema(sessions)?;
        let cells = schema.rows.iter().flatten().flatten().flatten();
        let uuids: BTreeSet<_> = cells.filter_map(|cell| copies::uuid_in(cell)).collect();
        let sessions = copies::of(&self.with_variables(sessions, &schema)?, count, &|uuid| {
            uuids.contains(&uuid)
        });

        let (experiment, mut found) = (self.experiment(&sessions)?, Vec::new());
        experiment.reset(&mut *self.engine)?;
        experiment.check_steps(&mut *self.engine)?;
        for first in (0..sessions.len()).step_by(count) {
            let order = Vec::from_iter((first..).take(count.min(2)));
            let trace = self.in_a_row(&experiment, &order)?;
            let statuses = trace.statuses(&experiment.scenario);
            let outcomes = |at: usize| {
                let steps = experiment.scenario.program(SessionId::new(at));
                steps.map(|step| &statuses[step]).collect_vec()
            };
            found.extend(doubts::of_playing_alone(&sessions[first], &outcomes(first), &schema));
            found.extend(
                order
                    .get(1)
                    .and_then(|second| doubts::of_a_copy(&sessions[*second], &outcomes(*second))),
            );
        }
        found.into_iter().for_each(|doubt| warnings.doubt(doubt));
        Ok(sessions)
    }

    /// A first guess at the keys lets each session run, and what it then draws corrects the guess.
    fn with_variables(&mut self, sessions: &[Session], schema: &Schema) -> Result<Vec<Session>> {
        let keys =
            sessions.iter().map(|session| Keys::of(&session.statements, schema)).collect_vec();
        let rewritten = |at: usize, played: Option<&Played>| Session {
            statements: keys[at].rewritten(played),
            ..sessions[at].clone()
        };
        let guessed =
            self.experiment(&(0..sessions.len()).map(|at| rewritten(at, None)).collect_vec())?;
        (0..sessions.len())
            .map(|at| Ok(rewritten(at, Some(&results(&self.in_a_row(&guessed, &[at])?)))))
            .collect()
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
