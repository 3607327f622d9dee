//! What `stress` found, and what each level cost.

pub mod json;

use itertools::Itertools;

use super::history::Checked;
use super::layout::chart::{Chart, Panel};
use super::layout::page::Tone;
use super::{Page, words};
use crate::check::Validity;
use crate::stress::Trial;

fn checked(trial: &Trial) -> Checked<'_> {
    Checked { history: &trial.history, question: &trial.question, answer: &trial.answer }
}

fn surveyed(trial: &Trial) -> Checked<'_> {
    Checked { history: &trial.history, question: &trial.surveyed, answer: &trial.survey }
}

fn heading(trial: &Trial) -> String {
    let Trial { engine, load, .. } = trial;
    let clients = words::count(load.clients, "client");
    format!("{}: {}, {clients}, seed {}", words::engine(engine), load.workload.name(), load.seed)
}

fn verdict(trial: &Trial) -> String {
    let models = trial.question.models.iter().map(|model| model.name);
    let held_to = words::list(
        models.chain((!trial.question.anomalies.is_empty()).then_some("the list of anomalies")),
    );
    match trial.answer.validity {
        Validity::Valid => format!("kept {held_to}"),
        Validity::Invalid => format!("BROKE {held_to}"),
        Validity::Unknown => format!("cannot tell about {held_to}"),
    }
}

pub fn text(trials: &[Trial], page: &mut Page) {
    trials.first().into_iter().for_each(|first| page.title(&heading(first)));
    for trial in trials {
        let tally = &trial.tally;
        page.rule(&trial.level.name);
        let errors =
            tally.errors.iter().map(|(code, count)| format!("{count} with {code}")).join(", ");
        page.paragraph(&format!(
            "{} in {:.1} s, on {} at a time: {} committed, {} aborted{}, {} indeterminate.",
            words::count(tally.tried, "transaction"),
            trial.elapsed.as_secs_f64(),
            words::count(trial.load.keys, "key"),
            tally.committed,
            tally.aborted,
            if errors.is_empty() { errors } else { format!(" ({errors})") },
            tally.indeterminate,
        ));
        if tally.connections_lost > 0 {
            page.paragraph(&format!(
                "Clients lost their connection {}.",
                words::count(tally.connections_lost, "time")
            ));
        }
        if let Some(storage) = trial.storage {
            let (versions, locks) = (
                words::count(storage.versions, "row version"),
                words::count(storage.siread_locks, "SIREAD lock"),
            );
            let locks = if trial.engine.profile.model.is_some() {
                String::new()
            } else {
                format!(" and {locks}")
            };
            page.paragraph(&format!("The engine held at most {versions}{locks}."));
        }
        let rows = trial.surveyed.models.iter().map(|model| {
            let against = trial.survey.findings.iter().filter(|finding| finding.rules_out(model));
            let outcome = match trial.survey.validity_of(model) {
                Validity::Valid => "kept".into(),
                Validity::Unknown => "unknown".into(),
                Validity::Invalid => {
                    format!("broken: {}", against.map(|finding| finding.anomaly).join(", "))
                }
            };
            vec![model.name.to_owned(), outcome]
        });
        page.table(&["model", "in this run"].map(String::from), rows);
        if trial.answer.validity == Validity::Invalid {
            checked(trial).write_proofs(page);
        } else if let Some(gravest) = trial.survey.findings.first() {
            page.gap();
            surveyed(trial).proof(gravest).write(page);
        }
        page.gap();
        let tone = match trial.answer.validity {
            Validity::Valid => Tone::Good,
            Validity::Invalid => Tone::Bad,
            Validity::Unknown => Tone::Unsure,
        };
        page.styled(tone, &format!("Verdict: {} {}", trial.level.spoken(), verdict(trial)));
    }
}

pub fn sweep(trials: &[Trial], page: &mut Page) {
    trials.first().into_iter().for_each(|first| page.title(&heading(first)));
    let rows = trials.iter().map(|trial| {
        vec![
            trial.level.name.clone(),
            trial.load.keys.to_string(),
            format!("{:.0}", trial.commits_per_second()),
            format!("{:.1}%", 100.0 * trial.abort_share()),
            format!("{:.1}%", 100.0 * trial.retry_share()),
            format!("{:.1}", trial.anomalies_per_thousand()),
        ]
    });
    page.table(
        &["level", "keys", "commits/s", "aborted", "retried", "anomalies/1000"].map(String::from),
        rows,
    );
    page.paragraph(
        "Fewer keys mean more contention. Aborted is a share of all tries, and retried a share of all jobs. \
        The last column counts transactions on a cycle or with a bad read, for each thousand commits.",
    );
    for trial in trials.iter().filter(|trial| trial.answer.validity == Validity::Invalid) {
        page.rule(&format!(
            "{} with {} keys {}",
            trial.level.name,
            trial.load.keys,
            verdict(trial)
        ));
        checked(trial).write_proofs(page);
    }
}

pub fn chart(trials: &[Trial]) -> String {
    let levels = trials.chunk_by(|a, b| a.level.name == b.level.name).collect_vec();
    let panel = |title, measure: fn(&Trial) -> f64| Panel {
        title,
        series: levels.iter().map(|trials| trials.iter().map(measure).collect()).collect(),
    };
    let chart = Chart {
        title: trials
            .first()
            .map_or(String::new(), |first| format!("The price of isolation on {}", heading(first))),
        axis: "keys in use (fewer is more contention)",
        ticks: trials.iter().map(|trial| trial.load.keys.to_string()).unique().collect(),
        names: levels.iter().map(|trials| trials[0].level.name.clone()).collect(),
        panels: vec![
            panel("Commits per second", Trial::commits_per_second),
            panel("Anomalies per thousand commits", Trial::anomalies_per_thousand),
            panel("Tries that aborted, %", |trial| 100.0 * trial.abort_share()),
            panel("Jobs that needed a retry, %", |trial| 100.0 * trial.retry_share()),
        ],
    };
    chart.svg()
}
