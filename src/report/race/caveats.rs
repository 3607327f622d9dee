//! What a verdict on live programs rests on, and why there may be none.

use itertools::Itertools;

use super::printed;
use crate::explore::Stop;
use crate::race::{Doubt, Place, Race, Varying, name};
use crate::report::{Detail, words};

/// A brief report names this many places of each kind.
const PLACES_NAMED: usize = 4;

pub fn place(race: &Race, place: Place) -> String {
    match place {
        Place::Column { table, column } => {
            format!("{}.{}", race.tables[table].name, race.tables[table].columns[column])
        }
        Place::Output(client) => format!("{}'s output", name(client)),
    }
}

pub fn doubts(race: &Race) -> Vec<String> {
    let sentence = |doubt: &Doubt| {
        match doubt {
        Doubt::OtherOutcome => "the clients do not repeat themselves: run one after another twice, in the same order, they left other rows or printed \
            something else. So outcomes cannot be compared. Look for state outside the database, or for chance; --invariant still works".to_owned(),
        Doubt::OtherStatements => "the clients sent other statements when an order was played again, so some orders may have been missed. \
            Look for a cache or for chance, and pass --ignore for background queries".to_owned(),
        Doubt::Unexplained(own) => {
            let way_out = if matches!(own, Place::Column { .. }) { ". If it does not matter, pass --ignore-column" } else { "" };
            format!("{} differs from run to run, and is no key, time or token. It was left out, and a race there would not show{way_out}", place(race, *own))
        }
        Doubt::Unconfirmed => "one run ended as no serial order does, but its order did not end so again".to_owned(),
        Doubt::Background(sql) => format!("the application sent a statement while no client was running: {}. If it is background work, pass --ignore", words::shorten(sql, 100)),
        Doubt::Unreached(reason) => (*reason).to_owned(),
    }
    };
    race.doubts.iter().map(sentence).collect()
}

pub fn kind_of(varying: Varying) -> &'static str {
    match varying {
        Varying::Key { .. } => "key",
        Varying::Token { .. } => "token",
        Varying::Time => "time",
        Varying::Number | Varying::Unexplained => "other",
    }
}

/// What is not compared as it stands.
pub fn varying(race: &Race, detail: Detail) -> Vec<String> {
    let sentence = |(kinds, start): (&[&str], &str)| {
        let own = race.varying.iter().filter(|(_, varying)| kinds.contains(&kind_of(*varying)));
        let mut places = own.map(|(own, _)| place(race, *own)).dedup().collect_vec();
        if detail == Detail::Brief && places.len() > PLACES_NAMED + 1 {
            let more = places.drain(PLACES_NAMED..).count();
            places.push(format!("{more} more"));
        }
        (!places.is_empty()).then(|| format!("{start} {}.", words::list(places)))
    };
    let kinds = [
        (&["key", "token"][..], "Generated keys and tokens are compared up to renaming, in"),
        (&["time"], "Times are compared only to the minute, in"),
        (&["other"], "Other values that differ from run to run are left out, in"),
    ];
    kinds.into_iter().filter_map(sentence).collect()
}

pub fn of(race: &Race) -> Vec<String> {
    let gave_up = race.gave_up.iter().map(|(client, how)| {
        let errors = how
            .errors
            .iter()
            .map(|(code, message)| format!(" The server said {code}: {message}."))
            .join("");
        let ending = printed(&how.exit, Detail::Brief);
        format!(
            "{} can give up and change nothing, and is then left out ({ending}).{errors}",
            name(*client)
        )
    });
    let is_open = race.findings.is_empty() && !race.is_replay;
    let notes = [
        (
            is_open && race.stop == Some(Stop::Bound) && race.orders > 0,
            "The search reached its bound, and not every order was tried. --max-runs raises it.",
        ),
        (
            race.met.literal_keys,
            "The clients end otherwise when the sequences start elsewhere, so generated keys are compared as they stand.",
        ),
        (race.stop == Some(Stop::Interrupted), "The search was interrupted."),
        (
            race.met.has_left_the_order,
            "The clients did not keep to the saved order: one had to wait, or sent other statements.",
        ),
        (
            race.met.silence,
            "A client fell silent while another was held, as under a mutex or with too small a pool. It was taken to wait for that one. Who goes on next is then the application's choice, and the lab cannot force another.",
        ),
        (
            is_open && race.met.loops,
            "A client tried the same statements over and over. The others then went on, so it was not left to run out of attempts.",
        ),
        (
            is_open && race.met.race,
            "Several statements waited at once, and the server alone chose which went on first.",
        ),
        (
            is_open && race.met.timeout,
            "The programs set a timeout. No order was tried in which it is made to fire.",
        ),
    ];
    gave_up
        .chain(notes.into_iter().filter(|(is_so, _)| *is_so).map(|(_, note)| note.to_owned()))
        .collect()
}

pub fn assumptions(race: &Race) -> Vec<String> {
    let meaning = "Safe means that each order ends as the clients do one after another: the same rows, exit statuses and standard \
        output. That is shown for this data and these commands, where they affect each other only through the database.";
    (race.is_safe() && !race.is_replay).then(|| meaning.to_owned()).into_iter().collect()
}
