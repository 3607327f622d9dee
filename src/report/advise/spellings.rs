//! How each kind of fix is written in the common ORMs, read from `spellings.toml`.

use std::sync::LazyLock;

use heck::ToKebabCase;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::INDENT;
use crate::advise::{Remedy, Trial};
use crate::engine::{Dialect, Profile};
use crate::report::{Medium, Page};
use crate::sql::SqlState;
use crate::sql::command::Isolation;

#[derive(Deserialize, Serialize)]
pub struct Spelling {
    fix: String,
    orm: String,
    code: String,
    /// With none, it holds on all.
    #[serde(default, skip_serializing)]
    dialects: Vec<Dialect>,
    docs: String,
}

static ALL: LazyLock<Vec<Spelling>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        spelling: Vec<Spelling>,
    }
    toml::from_str::<File>(include_str!("spellings.toml"))
        .expect("it is compiled in, and tests read it")
        .spelling
});

/// As JSON and `spellings.toml` name it.
pub fn name(remedy: Remedy) -> String {
    match remedy {
        Remedy::Level(Isolation::ReadCommittedSnapshot) => "read-committed-snapshot".into(),
        Remedy::Level(isolation) | Remedy::LevelForSome(isolation) => {
            isolation.sql().to_kebab_case()
        }
        other => format!("{other:?}").to_kebab_case(),
    }
}

pub fn of(trial: &Trial, profile: &Profile) -> Vec<&'static Spelling> {
    // None has been checked for the databases that are only modelled.
    if profile.model.is_some() {
        return Vec::new();
    }
    let dialect = profile.dialect;
    let codes = &trial.exploration.retry_on;
    let is_duplicate = |code: &SqlState| [SqlState::UNIQUE, SqlState::INTEGRITY].contains(code);
    let fixes_of = |remedy: &Remedy| match remedy {
        Remedy::LockFirst => vec![name(Remedy::LockParent)],
        Remedy::Retry => {
            // An ORM has another exception for each kind of error.
            let kinds =
                codes.iter().filter(|code| is_duplicate(code) || !code.as_str().starts_with('2'));
            kinds
                .map(|code| {
                    if is_duplicate(code) { "retry-on-duplicate" } else { "retry" }.to_owned()
                })
                .unique()
                .collect()
        }
        other => vec![name(*other)],
    };
    let of_fix = |fix: String| {
        ALL.iter().filter(move |own| {
            own.fix == fix && (own.dialects.is_empty() || own.dialects.contains(&dialect))
        })
    };
    let mut found: Vec<&Spelling> =
        trial.remedies.iter().flat_map(fixes_of).flat_map(of_fix).collect();
    found.sort_by_key(|own| &own.orm);
    found
}

pub fn show(trial: &Trial, profile: &Profile, page: &mut Page) {
    let (found, indent) =
        (of(trial, profile), if page.medium == Medium::Terminal { INDENT } else { "" });
    if !found.is_empty() {
        page.hanging(indent, indent, "In an ORM, with your own names:");
        page.verbatim("", |page| {
            for Spelling { orm, code, .. } in found {
                page.hanging(&format!("{indent}  {orm:<12}"), &format!("{indent}{:16}", ""), code);
            }
        });
    }
}
