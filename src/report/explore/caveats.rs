//! What must be said beside a search's result, in whatever medium it is shown.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::engine::SessionId;
use crate::explore::{Exploration, Stop};
use crate::report::layout::page::Tone;
use crate::report::words;
use crate::sql::SqlState;
use crate::sql::command::Isolation;

pub struct Caveat {
    /// It follows "At read-committed, ".
    pub text: String,
    /// For one that must stand out.
    pub tone: Option<Tone>,
}

fn names(exploration: &Exploration, sessions: &BTreeSet<SessionId>) -> String {
    words::list(sessions.iter().map(|session| &exploration.scenario.sessions[*session].name))
}

pub fn of(exploration: &Exploration) -> Vec<Caveat> {
    let (mut caveats, met) = (Vec::new(), &exploration.met);
    let mut say = |tone, text| caveats.push(Caveat { text, tone });
    if let Some(reason) = exploration.undecided {
        say(None, format!("some runs could not be judged: {reason}."));
    }
    if let Some(note) = words::own_level(&exploration.scenario, exploration.level) {
        say(Some(Tone::Unsure), format!("{note}."));
    }
    if let Some(text) = stale_reads(exploration) {
        say(Some(Tone::Unsure), text.into());
    }
    if let Some(stop) = exploration.stop {
        let why = match stop {
            Stop::Interrupted => "was interrupted",
            Stop::Bound => "reached its bound (see --max-runs)",
            Stop::Finding => "stopped at its first finding",
            Stop::Memory => "ran out of memory (see --max-memory)",
        };
        say(None, format!("the search {why}, so it proves nothing about the other orders."));
    }
    if exploration.findings.is_empty() && !exploration.unretried.is_empty() {
        let sessions: BTreeSet<SessionId> =
            exploration.unretried.values().flatten().copied().collect();
        let is_usual =
            |code: &SqlState| [SqlState::SERIALIZATION, SqlState::DEADLOCK].contains(code);
        let codes = || exploration.unretried.keys();
        let remedy = match codes().find(|code| !is_usual(code)) {
            None => "--retry".into(),
            Some(code) => format!("`IF :error = '{code}' THEN RETRY;` after the step"),
        };
        let next_step = match sessions
            .iter()
            .all(|session| exploration.scenario.tests_for_errors(*session))
        {
            true => "A guard tests :error, and should cover that".into(),
            false => format!("The application must handle that; {remedy} explores it with a retry"),
        };
        say(
            Some(Tone::Bad),
            format!(
                "{} can fail with {}, which only concurrency causes, and nothing retries. {next_step}.",
                names(exploration, &sessions),
                words::list(codes())
            ),
        );
    }
    if exploration.findings.is_empty() && !exploration.silently_left_out.is_empty() {
        say(
            Some(Tone::Unsure),
            format!(
                "{} can lose a race and change nothing, with no error. That counts as giving up, so the application must notice it, as by the count of rows.",
                names(exploration, &exploration.silently_left_out)
            ),
        );
    }
    if !exploration.retried.is_empty() {
        let code = |(code, is_deadlock): (&SqlState, &bool)| {
            if *is_deadlock { format!("a deadlock ({code})") } else { code.to_string() }
        };
        say(
            None,
            format!(
                "some orders cost a retry, after {}.",
                words::list(exploration.retried.iter().map(code))
            ),
        );
    }
    if !met.gave_up.is_empty() {
        say(
            Some(Tone::Unsure),
            format!(
                "{} gave up in some orders, with no retry left. Those runs were not held to the invariants, nor judged as requests.",
                names(exploration, &met.gave_up)
            ),
        );
    }
    caveats
}

/// A search judges serializability, which a stale read does not break.
pub fn stale_reads(exploration: &Exploration) -> Option<&'static str> {
    if !exploration.findings.is_empty() {
        None
    } else if exploration.scenario.uses_replica() && exploration.level.isolation < Isolation::Strict
    {
        Some(
            "a stale read on the replica is not looked for, though a single run that has one is called wrong. To search for it, add an ASSERT.",
        )
    } else {
        exploration.met.has_stale_session.then_some(
            "some orders are serializable only if a session's transactions change places. That stale read is no finding here, though a single run that has it is called wrong. To make it one, add an ASSERT or an invariant.",
        )
    }
}

/// A search says little about a transaction that never gets through.
pub fn serial_errors<'a>(
    explorations: impl IntoIterator<Item = &'a Exploration>,
) -> Option<String> {
    let codes = explorations
        .into_iter()
        .flat_map(|exploration| &exploration.serial_errors)
        .unique()
        .collect_vec();
    (!codes.is_empty()).then(|| format!("A statement fails with {} even when the sessions run one after another. If that is not meant, see `isolab run`.", words::list(codes)))
}

/// The line that stands under "safe", if any of these searches says so.
pub fn meaning_of_safe<'a>(
    explorations: impl IntoIterator<Item = &'a Exploration>,
) -> Option<String> {
    let assumed = explorations.into_iter().flat_map(assumptions).unique().join("; ");
    (!assumed.is_empty()).then(|| {
        format!("Safe holds for just these sessions, rows and values. Assumed: {assumed}.")
    })
}

/// What "safe" rests on beyond the search itself, if the search says "safe".
pub fn assumptions(exploration: &Exploration) -> Vec<String> {
    let (scenario, met) = (&exploration.scenario, &exploration.met);
    let has_rule = !scenario.invariants.is_empty() || scenario.has_assertions();
    let split = &met.split - &met.requests;
    let assumptions = [
        Some("no statement is overtaken unless it waits".to_owned()),
        (!exploration.waiting_steps.is_empty() && !met.has_timeout)
            .then(|| "no wait times out".into()),
        met.has_race.then(|| "waiters released together go on as the server chose".into()),
        (!met.close_choices.is_empty()).then(|| {
            let steps =
                words::list(met.close_choices.iter().map(|step| format!("step {}", step.number())));
            format!("MySQL picks the same plan for {steps}, where the choice is close")
        }),
        met.has_real_clock.then(|| "times no further apart than the search has lasted, up to three minutes, differ only by the clock".into()),
        met.has_unpurged.then(|| "no deleted record is purged meanwhile".into()),
        met.has_unwound.then(|| "a session rolls back after a conflict or a deadlock, where the engine undoes only the statement".into()),
        (!has_rule).then(|| "there is no rule but serializability".into()),
        (!met.requests.is_empty())
            .then(|| "what a request reads for a guard or a write matters only there".into()),
        (!met.left_out.is_empty()).then(|| "a request that changes nothing says so".into()),
        (!split.is_empty()).then(|| {
            format!(
                "others may come between the transactions of {} (see --unit)",
                names(exploration, &split)
            )
        }),
    ];
    assumptions.into_iter().flatten().filter(|_| exploration.is_safe()).collect()
}
