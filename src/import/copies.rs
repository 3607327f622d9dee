//! A request made several times at once.

use std::collections::BTreeSet;

use itertools::Itertools;
use uuid::Uuid;

use super::session::Session;
use crate::digest::digest;
use crate::sql::token::Token;

/// Each session once for each copy, with new UUIDs where it makes its own.
pub fn of(sessions: &[Session], count: usize, is_in_dump: &dyn Fn(Uuid) -> bool) -> Vec<Session> {
    let copies = sessions.iter().flat_map(|session| {
        let made_up = made_up(session, is_in_dump);
        (1..=count).map(move |number| copy(session, number, &made_up))
    });
    if count == 1 { sessions.to_vec() } else { copies.collect() }
}

pub fn uuid_in(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text).ok().filter(|uuid| uuid.get_variant() == uuid::Variant::RFC4122)
}

fn uuids(tokens: &[Token]) -> impl Iterator<Item = Uuid> {
    tokens.iter().filter_map(|token| uuid_in(token.text()?))
}

/// A UUID that is inserted before it is ever looked for is the request's own. Sent twice, it would
/// stop the second copy with a duplicate key, and so hide the race.
fn made_up(session: &Session, is_in_dump: &dyn Fn(Uuid) -> bool) -> BTreeSet<Uuid> {
    let uses = session.statements.iter().flat_map(|statement| {
        // An upsert expects to meet its key again, as with a key for idempotency.
        let is_plain = statement.tokens[0].is("insert")
            && !statement.tokens.iter().any(|word| word.is_any("conflict duplicate ignore"));
        uuids(&statement.tokens).map(move |uuid| (uuid, is_plain))
    });
    uses.unique_by(|(uuid, _)| *uuid)
        .filter(|(uuid, is_plain)| *is_plain && !is_in_dump(*uuid))
        .map(|(uuid, _)| uuid)
        .collect()
}

fn copy(session: &Session, number: usize, made_up: &BTreeSet<Uuid>) -> Session {
    let mut told = BTreeSet::new();
    let statements = session.statements.iter().map(|statement| {
        let renewed = |token: &Token| {
            let old = uuid_in(token.text()?).filter(|uuid| number > 1 && made_up.contains(uuid))?;
            // Its start may be a time, and its middle is its version.
            let new = Uuid::from_u128(old.as_u128() ^ (digest(&number) & 0xffff_ffff_ffff));
            let text = if token.text()?.contains('-') { format!("'{new}'") } else { format!("'{}'", new.simple()) };
            Some((token.span.clone(), text))
        };
        let mut copied = statement.edited(statement.tokens.iter().filter_map(renewed).collect());
        if number > 1 && uuids(&statement.tokens).filter(|uuid| made_up.contains(uuid) && told.insert(*uuid)).count() > 0 {
            copied.remarks.push("This copy has a UUID of its own. Put the first one's back if both would send the same.".into());
        }
        copied
    });
    Session {
        name: format!("{}_{number}", session.name),
        statements: statements.collect(),
        ..session.clone()
    }
}
