//! Where the application probably decided something, which a log cannot show.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::session::Session;
use super::statement::Logged;
use crate::sql::token;

/// Puts a comment at each such place, and gives the tables that are written there.
pub fn mark(session: &mut Session) -> Vec<String> {
    let (mut read, mut marked) = (BTreeSet::<String>::new(), Vec::new());
    let mut outcome: Option<String> = None;
    for at in 0..session.statements.len() {
        let is_repeated = is_read_again(&session.statements[at], &session.statements[at + 1..]);
        let statement = &mut session.statements[at];
        let mut reasons = Vec::new();
        if statement.facts.writes {
            let tables = statement.facts.targets.iter().filter(|table| read.remove(*table));
            reasons.extend(
                tables
                    .map(|table| format!("this writes {table} after a read of it"))
                    .chain(outcome.take()),
            );
            marked.extend(statement.facts.targets.iter().filter(|_| !reasons.is_empty()).cloned());
        } else {
            read.extend(statement.facts.relations.iter().cloned());
        }
        statement
            .remarks
            .extend(reasons.iter().map(|reason| format!("A guard may be missing here: {reason}.")));
        if is_repeated {
            statement.remarks.push("This is read again below, with a lock. If the application goes only by that, remove this step.".into());
        }
        outcome = may_fail_quietly(statement).or(outcome);
    }
    marked.into_iter().unique().collect()
}

/// As with Rails's `with_lock`. But some code checks the first result, and never the second.
fn is_read_again(read: &Logged, later: &[Logged]) -> bool {
    let repeats = |other: &Logged| other.facts.locks_rows && other.sql.starts_with(&read.sql);
    read.facts.reads_table
        && !read.facts.locks_rows
        && !read.facts.writes
        && later.iter().any(repeats)
}

/// Why what follows may depend on a statement that gives no error.
fn may_fail_quietly(statement: &Logged) -> Option<String> {
    let (tokens, facts) = (&statement.tokens, &statement.facts);
    let condition = token::find_outermost(tokens, &["where"]).map_or(&[][..], |at| &tokens[at..]);
    let is_conditional = condition.iter().any(|word| word.is_any("and not"))
        || tokens.iter().any(|word| word.is_any("nothing ignore"));
    if facts.senses_locks() {
        Some(
            "an earlier step may not have got its lock. Name its result with AS, and test that"
                .into(),
        )
    } else {
        (facts.writes && is_conditional).then(|| {
            "the write before this may change no row, as `IF :row_count > 0 THEN` would test".into()
        })
    }
}
