//! `isolab stress`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::files::{self, Inputs};
use super::output::{self, Output};
use super::{ENGINE_HELP, Playing, Status, complain, signals};
use crate::cancel::Cancel;
use crate::check::{Demands, Model};
use crate::error::{Error, Result};
use crate::history::Workload;
use crate::report;
use crate::stress::Load;

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

#[derive(Args)]
pub struct Arguments {
    #[arg(short, long, default_value = "mvcc", help = ENGINE_HELP)]
    engine: String,
    #[command(flatten)]
    playing: Playing,
    /// The workload
    #[arg(short, long, visible_alias = "workload", value_enum, default_value = "list-append")]
    model: Workload,
    /// How many transactions to try at each level, retries included
    #[arg(long, default_value = "2000", value_parser = up_to(100_000_000))]
    txns: usize,
    /// How many clients run at once
    #[arg(long, default_value = "8", value_parser = up_to(1000))]
    clients: usize,
    /// How many keys are in use at a time [default: 8; a sweep starts from 512]
    #[arg(long, value_parser = up_to(1_000_000))]
    keys: Option<usize>,
    /// Picks the transactions, and on mvcc their whole schedule
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Write the history here as it happens: EDN, or JSON for a name in .json or .jsonl
    #[arg(long, value_name = "FILE", conflicts_with = "sweep")]
    history: Option<PathBuf>,
    #[command(flatten)]
    demands: Demands,
    /// Raise contention step by step, and show what each level costs
    #[arg(long)]
    sweep: bool,
    /// Also write the sweep's chart here, as SVG
    #[arg(long, value_name = "FILE", requires = "sweep")]
    chart: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// The chart of a sweep
    Svg,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        self.output.verify(&Inputs::default(), self.history.iter().chain(&self.chart))?;
        let choice = self.playing.engine(&self.engine)?;
        let levels = choice.profile.levels_or_default(&self.playing.level)?;
        if self.history.is_some() && levels.len() > 1 {
            return Err(Error::new("--history holds one run").help("choose one --level"));
        } else if self.history.as_ref().and_then(|path| path.extension()).is_some_and(|ending| {
            ending.eq_ignore_ascii_case("csv") || ending.eq_ignore_ascii_case("tsv")
        }) {
            return Err(Error::new("CSV cannot hold transactions")
                .help("end the --history name in .edn, .json or .jsonl"));
        } else if self.format == Format::Svg && !self.sweep {
            return Err(Error::new("--format svg draws a sweep").help("add --sweep"));
        }
        let questions: Vec<_> = levels
            .iter()
            .map(|level| self.demands.question(Model::named(&level.gives)?))
            .try_collect()?;
        let keys = self.keys.unwrap_or(if self.sweep { 512 } else { 8 });
        let load = Load {
            workload: self.model,
            transactions: self.txns,
            clients: self.clients,
            keys,
            seed: self.seed,
        };
        let loads = if self.sweep { load.sweep() } else { vec![load] };

        signals::catch(cancel);
        let mut engine = choice.start(cancel)?;
        let progress = output::progress(levels.len() * loads.len() * self.txns);
        let (mut trials, mut stopped_by) = (Vec::new(), None);
        for ((level, question), load) in levels.iter().zip(questions).cartesian_product(loads) {
            progress.set_message(level.name.clone());
            match load.run(&mut *engine, level, question, self.history.as_deref(), cancel, &|| {
                progress.inc(1)
            }) {
                Ok(trial) => {
                    stopped_by = trial.stopped_by.clone();
                    trials.push(trial);
                }
                Err(error) if trials.is_empty() => return Err(error),
                Err(error) => stopped_by = Some(error),
            }
            if stopped_by.is_some() {
                break;
            }
        }
        drop((progress, engine));
        match self.format {
            Format::Text if self.sweep => {
                self.output.page(|page| report::stress::sweep(&trials, page))?
            }
            Format::Text => self.output.page(|page| report::stress::text(&trials, page))?,
            Format::Json => self.output.write(&report::stress::json::document(&trials))?,
            Format::Svg => self.output.write(&report::stress::chart(&trials))?,
        }
        self.chart
            .iter()
            .try_for_each(|path| files::write(path, &report::stress::chart(&trials)))?;
        let status = trials
            .iter()
            .map(|trial| trial.answer.validity)
            .min()
            .map_or(Status::Fine, Status::from);
        match stopped_by.map(|error| error.within("the run was cut short")) {
            Some(error) if status != Status::Wrong => return Err(error),
            Some(error) => complain(&error),
            None => {}
        }
        Ok(status)
    }
}
