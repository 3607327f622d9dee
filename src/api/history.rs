//! Checking a recorded history.

use serde::Deserialize;

use super::results::{Anomaly, Verdict, fields_of, text};
use crate::check::registers::DEFAULT_BUDGET;
use crate::check::{Demands, Model, Validity};
use crate::error::Result;
use crate::history::{Content, History};
use crate::report::history::Checked;
use crate::report::registers::Judged;

/// A recorded history, judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// Clean if every model that was asked for holds.
    pub verdict: Verdict,
    /// The weakest models that the history rules out.
    pub ruled_out: Vec<String>,
    /// For transactions: the anomalies that the models forbid.
    pub anomalies: Vec<Anomaly>,
    /// What was passed over or repaired in the text.
    pub warnings: Vec<String>,
    /// What `isolab check` prints, with every caveat.
    pub report: String,
}

/// What is taken from the report on either kind of history.
#[derive(Deserialize)]
struct Reported {
    not: Vec<String>,
    #[serde(default)]
    anomalies: Vec<Anomaly>,
}

/// Checks a history in EDN, JSON or CSV against consistency models. With none named, transactions are
/// held to `strict-serializable`, and single operations to `linearizable`.
///
/// ```
/// let stale = "client,op,value,start,end\nann,write,1,0,1\nbob,read,0,2,3";
/// assert_eq!(isolab::check(stale, &[])?.ruled_out, ["linearizable"]);
/// assert_eq!(isolab::check(stale, &["sequential"])?.verdict, isolab::Verdict::Clean);
/// # Ok::<(), isolab::Error>(())
/// ```
pub fn check(history: &str, models: &[&str]) -> Result<Check> {
    let demands = Demands::of_models(models);
    demands.verify()?;
    let History { content, warnings } = History::parse(history)?;
    let (validity, Reported { not, anomalies }, report) = match &content {
        Content::Transactions(history) => {
            let question = &demands.question(Model::strongest())?;
            let answer =
                &question.ask(history).map_err(|mistake| mistake.in_file("the history"))?;
            let checked = Checked { history, question, answer };
            (answer.validity, fields_of(checked.json()), text(|page| checked.text(page)))
        }
        Content::Operations(history) => {
            let answer = &demands.of_operations(history, DEFAULT_BUDGET)?.ask(history);
            let judged = Judged { history, answer };
            (answer.validity, fields_of(judged.json()), text(|page| judged.text(page)))
        }
    };
    let verdict = match validity {
        Validity::Valid => Verdict::Clean,
        Validity::Invalid => Verdict::Wrong,
        Validity::Unknown => Verdict::Undecided,
    };
    Ok(Check { verdict, ruled_out: not, anomalies, warnings, report })
}
