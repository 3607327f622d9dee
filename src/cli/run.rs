//! `isolab run`.

use std::io::IsTerminal;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use console::{Key, Term};
use itertools::Itertools;

use super::files::Inputs;
use super::output::{self, Output};
use super::signals;
use super::{
    DEFAULT_ENGINE, ENGINE_HELP, Playing, Programs, Status, Verbosity, complain, default_engine,
    warn_of_slips,
};
use crate::cancel::Cancel;
use crate::engine::{Engine, Level};
use crate::error::{Error, Result};
use crate::lab::{self, Experiment, Run};
use crate::report;
use crate::report::Medium;
use crate::scenario::{Script, Spec};
use crate::sql::command::Isolation;

#[derive(Args)]
pub struct Arguments {
    /// A catalogue name, a scenario or .spec file, or - for standard input
    #[arg(required_unless_present = "schedule")]
    scenario: Option<String>,
    /// Judge and play a textbook schedule, such as 'r1(x) r2(y) w1(y) w2(x) c1 c2'
    #[arg(long, conflicts_with_all = ["scenario", "setup"])]
    schedule: Option<String>,
    /// Advance on a key, and show the versions and locks after each step
    #[arg(long, conflicts_with_all = ["format", "output"])]
    step: bool,
    #[arg(short, long, help = format!("{ENGINE_HELP} {DEFAULT_ENGINE}"))]
    engine: Option<String>,
    #[command(flatten)]
    playing: Playing,
    #[command(flatten)]
    programs: Programs,
    /// Exit with 1 if a run is wrong, and with 3 if one is undecided
    #[arg(long)]
    deny: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a pull request
    Markdown,
    /// One file that steps through the runs, with no server
    Html,
    /// The timeline and the graph, for a slide
    Svg,
    /// The dependency graph for Graphviz
    Dot,
    /// The dependency graph for Mermaid
    Mermaid,
    /// What PostgreSQL's isolationtester prints for a .spec file
    Isolationtester,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let script = match &self.scenario {
            Some(argument) => Script::open(argument, &self.programs.setup)?,
            None => Script::of_schedule(
                "schedule",
                "--schedule",
                self.schedule.as_deref().unwrap_or_default(),
            )?,
        };
        let included = match &script {
            Script::Scenario(scenario) => scenario.included_paths(),
            Script::Spec(spec) => spec.base.included_paths(),
        };
        self.output
            .verify(&Inputs::of(&self.scenario).and(&self.programs.setup).and(included), [])?;
        let engine =
            self.engine.as_deref().unwrap_or_else(|| default_engine([script.built_in_engine()]));
        let choice = self.playing.engine(engine)?;
        let mut levels = choice.profile.levels_or_default(&self.playing.level)?;
        let scenarios = match &script {
            Script::Scenario(_) if self.format == Format::Isolationtester => {
                return Err(Error::new("--format isolationtester needs a .spec file"));
            }
            Script::Scenario(scenario) => vec![scenario.with_rules(self.programs.rules(scenario))],
            Script::Spec(_) if self.programs.retry || self.programs.unit.is_some() => {
                return Err(Error::new(
                    "a spec's permutations are played as written, with no --retry or --unit",
                )
                .help("`isolab explore` takes both for a spec"));
            }
            Script::Spec(spec) => {
                // A spec chooses its own levels, and expects PostgreSQL's default where it does not.
                if self.playing.level.is_empty() {
                    levels = vec![choice.profile.level_for(Isolation::ReadCommitted)];
                }
                spec.permutations().collect()
            }
        };
        signals::catch(cancel);
        let mut engine = choice.start(cancel)?;
        if let (Script::Spec(spec), Format::Isolationtester) = (&script, self.format) {
            return self.transcribe(spec, &levels, &mut *engine, cancel);
        }

        let (mut runs, mut stuck) = (Vec::new(), Vec::new());
        let progress = output::progress(levels.len() * scenarios.len());
        for (level, scenario) in levels.iter().cartesian_product(&scenarios) {
            match Experiment::new(scenario.clone(), level, cancel).run_and_explain(&mut *engine) {
                Ok(run) => runs.push(run),
                Err(error) if error.is_stuck() => stuck.push((
                    error,
                    [&*level.name]
                        .into_iter()
                        .chain(scenario.steps.iter().filter_map(|step| step.name()))
                        .join(" "),
                )),
                Err(error) => return Err(error),
            }
            progress.inc(1);
        }
        drop((progress, engine));
        if !runs.is_empty() {
            self.report(&runs)?;
        }
        scenarios.iter().take(1).for_each(|scenario| warn_of_slips(scenario));
        for alike in stuck.chunk_by(|(a, _), (b, _)| a.to_string() == b.to_string()) {
            complain(
                &alike[0].0.clone().within(format!(
                    "at {}",
                    alike.iter().take(5).map(|(_, place)| place).join(", ")
                )),
            );
        }
        Ok(if stuck.is_empty() { Status::of_runs(runs.iter(), self.deny) } else { Status::Error })
    }

    fn report(&self, runs: &[Run]) -> Result<()> {
        let scenario = &runs[0].scenario;
        let page = |medium| {
            self.output.page_in(medium, &scenario.name, |page| {
                page.detail = self.verbosity.detail();
                report::run::text::runs(runs, page)
            })
        };
        match self.format {
            _ if self.step => self.step_through(runs),
            Format::Text | Format::Isolationtester => page(Medium::Terminal),
            Format::Markdown => page(Medium::Markdown),
            Format::Html => page(Medium::Html),
            Format::Json => self.output.write(&report::run::json::document(runs)),
            Format::Svg => self.output.write(&report::run::slide::svg(runs)),
            Format::Dot => self.output.write(&report::run::diagram::dot(runs)),
            Format::Mermaid => self.output.write(&report::run::diagram::mermaid(runs)),
        }
    }

    /// With no keyboard to wait for, it prints every frame.
    fn step_through(&self, runs: &[Run]) -> Result<()> {
        let frames = runs
            .iter()
            .flat_map(|run| (1..=run.frames.len() + 1).map(move |frame| (run, frame)))
            .collect_vec();
        let (keyboard, mut next) = (Term::stdout(), 0);
        self.output.page(|page| {
            report::run::text::heading(&runs[0].scenario, &runs[0].engine, page);
            page.paragraph("Any key goes on, ← goes back, and q quits.");
        })?;
        while let Some((run, frame)) = frames.get(next) {
            self.output.write("\n")?;
            self.output.page(|page| {
                page.detail = self.verbosity.detail();
                report::run::text::frame(run, *frame, page)
            })?;
            let waits = next + 1 < frames.len() && std::io::stdin().is_terminal();
            next = match waits.then(|| keyboard.read_key_raw()).transpose().map_err(Error::new)? {
                Some(Key::Char('q') | Key::Escape | Key::CtrlC) => break,
                Some(Key::ArrowLeft | Key::Backspace) => next.saturating_sub(1),
                _ => next + 1,
            };
        }
        Ok(())
    }

    fn transcribe(
        &self,
        spec: &Spec,
        levels: &[&'static Level],
        engine: &mut dyn Engine,
        cancel: &Cancel,
    ) -> Result<Status> {
        let ([level], false) = (levels, self.deny) else {
            return Err(Error::new(
                "--format isolationtester takes one level and gives no verdicts",
            )
            .help("use the text or json format for those"));
        };
        let (mut text, base) = (
            report::run::tester::preamble(spec),
            Experiment::new(Arc::new(spec.base.clone()), level, cancel),
        );
        let played = spec.permutations().try_for_each(|scenario| {
            let lines = lab::transcript(&base.with_steps_of(scenario.clone()), engine)?;
            text += &report::run::tester::permutation(&scenario, &lines);
            Ok(())
        });
        self.output.write(&text).and(played).map(|()| Status::Fine)
    }
}
