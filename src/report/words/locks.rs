//! A wait, lock by lock: what was needed, who had it, since when, and why.

use heck::ToShoutySnakeCase;
use itertools::Itertools;

use super::{list, session, step, tuple, value};
use crate::engine::{Cell, Resource, SessionId, TextRow, Wait};
use crate::lab::{Op, Run};
use crate::scenario::StepId;
use crate::sql::command::{Command, Isolation};
use crate::sql::lock::{
    Claim, Conflict, IndexUse, IndexView, KeyLock, Lock, Mode, OtherPlan, Purpose, RecordLock, Span,
};
use crate::sql::plan::TableLock;
use crate::sql::token;

/// The waiting statement, and what it waited for.
#[derive(Clone, Copy)]
pub struct Waiting<'a> {
    pub op: &'a Op,
    pub wait: &'a Wait,
}

pub fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Shared => "shared",
        Mode::Exclusive => "exclusive",
    }
}

pub fn key_mode(mode: KeyLock) -> &'static str {
    match mode {
        KeyLock::Shared => "shared",
        KeyLock::Update => "update",
        KeyLock::Exclusive => "exclusive",
    }
}

pub fn a_key_lock(mode: KeyLock) -> String {
    format!("{} {} lock", if mode == KeyLock::Shared { "a" } else { "an" }, key_mode(mode))
}

fn in_sql(mode: impl std::fmt::Debug) -> String {
    format!("{mode:?}").to_shouty_snake_case().replace('_', " ")
}

/// A lock's mode, in the engine's own words.
pub fn mode_of(lock: Lock) -> Option<String> {
    match lock {
        Lock::Record(RecordLock { mode: own, .. }) | Lock::Advisory(own) => Some(mode(own).into()),
        Lock::Row(own) => Some(format!("FOR {}", in_sql(own))),
        Lock::Table(own) => Some(in_sql(own)),
        Lock::Key(own) => Some(key_mode(own).into()),
        Lock::Range | Lock::Other => None,
    }
}

pub fn span(span: Span) -> &'static str {
    match span {
        Span::Record => "record",
        Span::Gap => "gap",
        Span::NextKey => "next-key",
        Span::InsertIntention => "insert-intention",
    }
}

fn key_alone(key: &[Cell]) -> String {
    if let [only] = key { value(only) } else { tuple(&key.to_vec()) }
}

/// The declared part of a record's key, and the rest, which says which row it is.
fn split_key<'k>(index: &IndexView, key: &'k TextRow) -> (&'k [Cell], &'k [Cell]) {
    key.split_at(if index.declared == 0 { key.len() } else { index.declared.min(key.len()) })
}

/// `40`
pub fn key(index: &IndexView, key: &TextRow) -> String {
    key_alone(split_key(index, key).0)
}

/// `40 (id 2)`
pub fn key_and_row(index: &IndexView, key: &TextRow) -> String {
    let (own, row) = split_key(index, key);
    let columns = index.columns.iter().skip(own.len());
    let named = columns.zip(row).map(|(name, cell)| format!("{name} {}", value(cell))).join(", ");
    if named.is_empty() { key_alone(own) } else { format!("{} ({named})", key_alone(own)) }
}

/// `the gap before 40`
pub fn extent(span: Span, key: Option<String>) -> String {
    match (span, key) {
        (_, None) => "the gap at the end".into(),
        (Span::Record, Some(key)) => format!("the record {key}"),
        (Span::NextKey, Some(key)) => format!("the record {key} and the gap before it"),
        (Span::Gap | Span::InsertIntention, Some(key)) => format!("the gap before {key}"),
    }
}

/// `the gap before 40 in wallets.uk_user`, for a wait of InnoDB's.
pub fn place(conflict: &Conflict) -> Option<String> {
    let (Lock::Record(wanted), Some(table), Some(index)) =
        (conflict.wanted, &conflict.table, &conflict.index)
    else {
        return None;
    };
    let record = index.records.get(index.awaited)?;
    let extent = extent(wanted.span, record.key.as_ref().map(|own| key(index, own)));
    Some(format!(
        "{extent} {} {table}.{}",
        if record.key.is_some() { "in" } else { "of" },
        index.name
    ))
}

/// `INSERT`, or the clause by which a query locks.
fn verb(op: &Op) -> String {
    let tokens = token::lex(&op.sent.request.sql).unwrap_or_default().tokens;
    let clauses =
        ["for update", "for share", "for no key update", "for key share", "lock in share mode"];
    let clause = clauses.into_iter().find(|clause| {
        !op.facts().writes && token::contains(&tokens, &Vec::from_iter(clause.split(' ')))
    });
    clause
        .or_else(|| tokens.iter().find_map(token::Token::word))
        .unwrap_or("statement")
        .to_uppercase()
}

impl<'a> Waiting<'a> {
    /// What it needed, and a sentence for each who stood in its way. With `only`, for that one alone.
    pub fn sentences(self, run: &Run, only: Option<SessionId>) -> Option<String> {
        let conflict = self.wait.conflict.as_deref()?;
        let holders = self.rivals().filter(|claim| only.is_none_or(|only| only == claim.session));
        let held = holders
            .unique_by(|claim| claim.session)
            .take(3)
            .filter_map(|claim| self.holding(run, conflict, claim));
        Some(self.need(run, conflict).into_iter().chain(held).join(" "))
            .filter(|text| !text.is_empty())
    }

    /// Those who hold the lock come first. A server does not say which waiters are ahead.
    pub fn rivals(self) -> impl Iterator<Item = &'a Claim> {
        let all = self.wait.conflict.iter().flat_map(|conflict| &conflict.against);
        all.filter(|claim| claim.is_granted || self.wait.blockers.contains(&claim.session))
            .sorted_by_key(|claim| !claim.is_granted)
    }

    fn need(self, run: &Run, conflict: &Conflict) -> Option<String> {
        let statement = format!("{}'s {}", session(run, self.op.sent.session), verb(self.op));
        let purpose = match conflict.purpose {
            Some(Purpose::DuplicateCheck) => ", to check for a duplicate",
            Some(Purpose::ForeignKey) => ", to check a foreign key",
            _ => "",
        };
        Some(match (conflict.wanted, &conflict.index) {
            (Lock::Record(RecordLock::INSERT_INTENTION), Some(index)) => {
                let columns = key_alone(
                    &index.columns.iter().take(index.declared).cloned().map(Some).collect_vec(),
                );
                let new = conflict
                    .new_key
                    .as_ref()
                    .filter(|_| index.declared > 0)
                    .map(|new| format!(" of {columns} {}", key(index, new)));
                format!("{statement}{} needs {}.", new.unwrap_or_default(), place(conflict)?)
            }
            (Lock::Record(wanted), _) => format!(
                "{statement} needs {} on {}{purpose}.",
                a_lock(wanted.mode),
                place(conflict)?
            ),
            (Lock::Other, Some(index)) => {
                format!("{statement} needs that key in the index {}.", index.name)
            }
            (Lock::Range, Some(index)) => {
                format!("{statement} needs to add a key to that range of the index {}.", index.name)
            }
            (Lock::Range, None) => {
                format!("{statement} needs to add a row to a table that was read with no index.")
            }
            (Lock::Other, None) => return None,
            (wanted, _) => format!("{statement} needs {}.", in_mode(wanted)),
        })
    }

    fn holding(self, run: &Run, conflict: &Conflict, claim: &Claim) -> Option<String> {
        let name = session(run, claim.session);
        let what = match (claim.lock, conflict.wanted) {
            (Lock::Record(held), Lock::Record(wanted)) => {
                let extent = match (held.span, wanted.span) {
                    (Span::Gap, _) => "that gap",
                    (Span::NextKey, Span::InsertIntention) => "that gap and the record after it",
                    (Span::NextKey, _) => "that record and the gap before it",
                    _ => "that record",
                };
                format!("{} on {extent}", a_lock(held.mode))
            }
            (other, _) => in_mode(other),
        };
        let taker = self.taker(run, claim);
        let since = taker.map(|op| {
            format!("{}, {}", step(run, op.sent.step), occasion(run, op, conflict, claim))
        });
        Some(match (claim.is_granted, since) {
            (true, Some(since)) => format!("{name} has held {what} since {since}."),
            (true, None) if claim.lock == Lock::Other => return None,
            (true, None) => format!("{name} holds {what}."),
            (false, Some(since)) => {
                format!("{name} is ahead in the queue, and has wanted {what} since {since}.")
            }
            (false, None) => format!("{name} is ahead in the queue, and wants {what}."),
        })
    }

    /// The statement that took a lock. Where the engine does not say, the run may leave no doubt.
    pub fn taker<'r>(self, run: &'r Run, claim: &Claim) -> Option<&'r Op> {
        let (trace, now) = (&run.trace, self.op.sent.at);
        let theirs = || {
            trace
                .ops
                .iter()
                .enumerate()
                .filter(|(_, op)| op.sent.session == claim.session)
                .map(|(at, op)| (at, &**op))
        };
        // The statement that its session was at, or had last finished, when the wait was seen.
        let (_, latest) = theirs().rfind(|(_, op)| op.sent.at <= now && op.sent.txn.is_some())?;
        let so_far =
            || theirs().filter(|(_, op)| op.sent.txn == latest.sent.txn && op.sent.at <= now);
        if let Some(label) = claim.taken_by {
            let is_it = |(_, op): &(usize, &Op)| {
                op.sent.step == Some(StepId::new(label.0)) && !op.sent.is_autocommit()
            };
            return so_far().find(is_it).or_else(|| theirs().find(is_it)).map(|(_, op)| op);
        }
        if !claim.is_granted {
            return Some(latest).filter(|op| op.sent.wait.is_some());
        }
        let may_lock = |op: &Op| {
            let locks_reads = !matches!(claim.lock, Lock::Row(_) | Lock::Other)
                || op.sent.isolation == Isolation::Strict;
            let is_explicit =
                matches!(op.sent.request.command, Command::LockTable | Command::Schema);
            if matches!(claim.lock, Lock::Table(mode) if mode > TableLock::RowExclusive) {
                return is_explicit || op.facts().is_opaque();
            }
            op.facts().holds_until_commit()
                || is_explicit
                || (op.sent.request.command == Command::Data
                    && locks_reads
                    && (op.sent.isolation >= Isolation::Serializable
                        || !matches!(claim.lock, Lock::Record(_))))
        };
        let is_session_wide = matches!(claim.lock, Lock::Advisory(_));
        let only =
            so_far().filter(|(_, op)| may_lock(op)).exactly_one().ok().filter(|_| !is_session_wide);
        only.or_else(|| so_far().find(|(_, op)| self.is_written_by(run, op, claim)))
            .map(|(_, op)| op)
    }

    fn is_written_by(self, run: &Run, op: &Op, claim: &Claim) -> bool {
        let is_the_row = |table: usize, row: &TextRow| match (
            &self.wait.on,
            self.wait.conflict.as_deref(),
            claim.lock,
        ) {
            (Resource::Row(Some(awaited)), _, Lock::Other) => {
                awaited.table == table && awaited.values == *row
            }
            (
                _,
                Some(Conflict { table: Some(name), index: Some(index), .. }),
                Lock::Record(RecordLock::OF_WRITER),
            ) => {
                let about = &run.tables[table];
                let cells = index
                    .columns
                    .iter()
                    .map(|name| Some(&row[about.columns.iter().position(|own| own == name)?]));
                let key = index.records.get(index.awaited).and_then(|record| record.key.as_ref());
                about.name == *name && key.is_some_and(|key| cells.eq(key.iter().map(Some)))
            }
            _ => false,
        };
        let is_clustered = self
            .wait
            .conflict
            .iter()
            .flat_map(|own| &own.index)
            .all(|index| index.declared == index.columns.len());
        op.reply.writes.iter().any(|write| {
            let [before, after] = [&write.old, &write.new]
                .map(|row| row.as_ref().is_some_and(|row| is_the_row(write.table, row)));
            before != after || (before && is_clustered)
        })
    }
}

fn a_lock(own: Mode) -> &'static str {
    match own {
        Mode::Shared => "a shared lock",
        Mode::Exclusive => "an exclusive lock",
    }
}

/// For a lock on what the sentence before has named.
fn in_mode(lock: Lock) -> String {
    match (lock, mode_of(lock)) {
        (Lock::Key(mode), _) => format!("{} on it", a_key_lock(mode)),
        (Lock::Range, _) => "a key-range lock there".into(),
        (_, None) => "it".into(),
        (Lock::Row(_), Some(mode)) => format!("it {mode}"),
        (_, Some(mode)) => format!("it in {mode} mode"),
    }
}

/// `when its FOR UPDATE found no row`
fn occasion(run: &Run, op: &Op, conflict: &Conflict, claim: &Claim) -> String {
    let table = conflict.table.as_deref().unwrap_or_default();
    let is_on = |number: usize| run.tables[number].name == table;
    let (facts, bare) = (op.facts(), table.rsplit('.').next().unwrap_or_default().to_lowercase());
    let is_named = table.is_empty()
        || facts.is_opaque()
        || facts.relations.contains(&bare)
        || facts.targets.contains(&bare);
    let has_found_none = op.reply.outcome.as_ref().is_ok_and(|answer| answer.count == Some(0));
    let deed = match claim.purpose {
        Some(Purpose::DuplicateCheck) => "checked for a duplicate".into(),
        Some(Purpose::ForeignKey) => "checked a foreign key".into(),
        Some(Purpose::Inherited) => "took a lock that has passed to this gap".into(),
        Some(Purpose::Write) if claim.is_granted => "wrote it".into(),
        _ if !is_named && facts.writes => {
            format!("reached {table} through a foreign key, a view or a trigger")
        }
        _ if !claim.is_granted => "asked for it".into(),
        _ if op.reply.indexes_used.iter().any(|used| is_on(used.table) && used.is_whole) => {
            "had no index to narrow its search".into()
        }
        _ if has_found_none && matches!(claim.lock, Lock::Record(_)) && verb(op) != "INSERT" => {
            "found no row".into()
        }
        Some(Purpose::Search) if matches!(claim.lock, Lock::Record(own) if own.span != Span::Record) => {
            "searched there".into()
        }
        _ if claim.lock == Lock::Range => "searched there".into(),
        _ => "locked it".to_owned(),
    };
    format!("when its {} {deed}", verb(op))
}

/// Which index each step locked through, and where a server might choose otherwise.
pub fn index_use(run: &Run) -> Vec<String> {
    let uses = || {
        run.trace
            .ops
            .iter()
            .sorted_by_key(|op| op.sent.at)
            .flat_map(|op| op.reply.indexes_used.iter().map(move |used| (op.sent.step, used)))
    };
    let steps = |steps: Vec<Option<StepId>>| {
        list(steps.into_iter().sorted().dedup().map(|own| step(run, own)))
    };
    let path = |used: &IndexUse| {
        format!(
            "{}{}.{}",
            if used.is_whole { "all of " } else { "" },
            run.tables[used.table].name,
            used.index
        )
    };
    let at = |path_of: &str| {
        steps(uses().filter(|(_, used)| path(used) == path_of).map(|(own, _)| own).collect())
    };
    let chosen = uses()
        .map(|(_, used)| path(used))
        .unique()
        .map(|own| format!("{own} at {}", at(&own)))
        .join("; ");
    let close = uses().unique_by(|(own, used)| (*own, used.table)).filter_map(|(own, used)| {
        let (other, remedy) = match used.rival.as_ref()? {
            OtherPlan::Index(name) if *name == used.index => {
                (format!("read {} of that index", if used.is_whole { "only a part" } else { "all" }), "--engine mysql will tell")
            }
            OtherPlan::Index(name) => (format!("use {name}"), "FORCE INDEX settles it"),
            OtherPlan::TableScan => ("scan the table".into(), "FORCE INDEX settles it"),
            OtherPlan::IndexMerge => ("merge several indexes".into(), "FORCE INDEX settles it"),
            OtherPlan::JoinOrder => ("join in another order".into(), "--engine mysql will tell"),
        };
        Some(format!("At {}, the choice of {} is close. MySQL may {other} instead, and then locks other records: {remedy}.", step(run, own), path(used)))
    });
    (!chosen.is_empty())
        .then(|| format!("Locks were taken along {chosen}."))
        .into_iter()
        .chain(close)
        .collect()
}
