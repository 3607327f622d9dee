//! `isolab check`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::files::{self, Inputs};
use super::output::{Format, Output};
use super::{Status, complain, warn};
use crate::check::registers::{Consistency, DEFAULT_BUDGET};
use crate::check::{Demands, Model, Validity};
use crate::error::{Error, Result};
use crate::history::{Content, Hints, History, Operations, Subject, Transactions};
use crate::report::check::{File, Files, Unreadable, Verdict};
use crate::report::history::{Checked, validity_word};
use crate::report::layout::proof::Proof;
use crate::report::map::{self, Standing};
use crate::report::registers::Judged;
use crate::report::{self, Medium, Page, Tone};

#[derive(Args)]
pub struct Arguments {
    /// Histories in EDN, JSON, JSON Lines or CSV; - is standard input
    #[arg(required = true, value_name = "HISTORY")]
    files: Vec<String>,
    /// What the operations work on [default: inferred from the history]
    #[arg(short, long, value_enum)]
    model: Option<Subject>,
    #[command(flatten)]
    demands: Demands,
    /// For single operations: what a register holds at first [default: 0]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    initial: Option<String>,
    /// For single operations: walk through the search for an order
    #[arg(long)]
    explain: bool,
    /// For single operations: the steps that a model's search may take before it says unknown
    #[arg(long, default_value_t = DEFAULT_BUDGET, value_name = "STEPS")]
    budget: u64,
    /// Write each anomaly's explanation and picture to files in this folder
    #[arg(short, long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Draw the history's place on the map of all models, as SVG
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Print only each file's name and true, false or unknown
    #[arg(short, long)]
    quiet: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
    /// Flags of elle-cli that have no work to do here, taken so that its scripts run unchanged.
    #[arg(short = 's', short_aliases = ['p', 't', 'b'], long = "cycle-search-timeout", aliases = ["plot-format", "plot-timeout", "max-plot-bytes"], hide = true)]
    _elle_settings: Vec<String>,
    #[arg(short = 'v', long = "verbose", hide = true)]
    _elle_verbosity: bool,
}

/// With what the JSON report says, if that was asked for.
type Judgement = (Validity, Option<Verdict>);

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        self.demands.verify()?;
        self.output.verify(&Inputs::of(&self.files), &self.map)?;
        if self.map.is_some() && self.files.len() > 1 {
            return Err(
                Error::new("--map draws one history").help("--format html has a map for each")
            );
        }
        let (mut page, mut validities, mut files) =
            (self.output.blank_page(self.format.medium()), Vec::new(), Files::default());
        for (at, file) in self.files.iter().enumerate() {
            match self.check(at, &mut page) {
                Ok((validity, result)) => {
                    validities.push(validity);
                    files.results.extend(result);
                }
                Err(error) => {
                    complain(&error);
                    self.keep_in_report(error.message(), &mut page);
                    files.errors.push(Unreadable { file, message: error.message().to_owned() });
                }
            }
        }
        let Some(worst) = validities.into_iter().min() else { return Ok(Status::Error) };
        let status = if files.errors.is_empty() { worst.into() } else { Status::Error };
        match self.format {
            Format::Text | Format::Markdown | Format::Html => {
                self.output.show(&self.files[0], page)?
            }
            Format::Json => self.output.write(&report::json::document(files))?,
        }
        Ok(status)
    }

    fn check(&self, at: usize, page: &mut Page) -> Result<(Validity, Option<File<'_>>)> {
        let file = &self.files[at];
        let History { content, mut warnings } =
            History::open(file, Hints { subject: self.model, initial: self.initial.as_deref() })?;
        warnings.extend(self.idle_flags(&content));
        warnings.iter().for_each(|warning| warn(&format!("{file}: {warning}")));
        let (validity, verdict) = match &content {
            Content::Transactions(history) => self.transactions(at, history, page)?,
            Content::Operations(history) => self.operations(at, history, page)?,
        };
        warnings
            .iter()
            .for_each(|warning| self.keep_in_report(&format!("Warning: {warning}"), page));
        Ok((validity, verdict.map(|verdict| File { file, warnings, verdict })))
    }

    /// A warning for each flag that is meant for another kind of history.
    fn idle_flags(&self, content: &Content) -> Vec<String> {
        let of_operations =
            [("--explain", self.explain), ("--budget", self.budget != DEFAULT_BUDGET)];
        let (subject, idle) = match content {
            Content::Operations(history) => {
                (Subject::from(history.object), self.demands.key_flags().to_vec())
            }
            Content::Transactions(history) => match Subject::from(history.workload) {
                Subject::RwRegister => (Subject::RwRegister, of_operations.to_vec()),
                other => (other, [&of_operations[..], &self.demands.key_flags()].concat()),
            },
        };
        let given = idle.into_iter().filter(|(_, is_given)| *is_given);
        given
            .map(|(flag, _)| format!("{flag} does not apply to a {} history", subject.name()))
            .collect()
    }

    /// A saved report is read without the terminal that had its errors and warnings.
    fn keep_in_report(&self, text: &str, page: &mut Page) {
        if page.medium != Medium::Terminal {
            page.styled(Tone::Unsure, text);
        }
    }

    /// Writes the file's line, and the report in the form that was asked for.
    fn present(
        &self,
        at: usize,
        (validity, standing): (Validity, Standing),
        page: &mut Page,
        text: impl FnOnce(&mut Page),
        json: impl FnOnce() -> Verdict,
    ) -> Result<Judgement> {
        if let Some(path) = &self.map {
            files::write(path, &map::drawing(&standing).file())?;
        }
        if self.format == Format::Json {
            return Ok((validity, Some(json())));
        }
        page.record(&[&self.files[at], validity_word(validity)]);
        if !self.quiet {
            text(page);
            page.embed(|| map::drawing(&standing).figure());
            page.gap();
        }
        Ok((validity, None))
    }

    fn transactions(
        &self,
        at: usize,
        history: &Transactions,
        page: &mut Page,
    ) -> Result<Judgement> {
        let file = &self.files[at];
        let question =
            &self.demands.question(Model::strongest()).map_err(|error| error.within(file))?;
        let answer = &question.ask(history).map_err(|mistake| mistake.in_file(file))?;
        let checked = Checked { history, question, answer };
        for finding in checked.objections() {
            self.save(at, &finding.anomaly.to_string(), || checked.proof(finding))?;
        }
        self.present(
            at,
            (answer.validity, checked.standing()),
            page,
            |page| checked.text(page),
            || Verdict::Transactions(checked.json()),
        )
    }

    fn operations(&self, at: usize, history: &Operations, page: &mut Page) -> Result<Judgement> {
        let question = self
            .demands
            .of_operations(history, self.budget)
            .map_err(|error| error.within(&self.files[at]))?;
        if self.explain && history.object.accumulates() {
            return Err(Error::new("--explain walks through the search for registers only")
                .within(&self.files[at]));
        }
        let judged = Judged { history, answer: &question.ask(history) };
        for refutation in &judged.answer.refutations {
            self.save(at, refutation.models[refutation.models.len() - 1].name(), || {
                judged.proof(refutation)
            })?;
        }
        let text = |page: &mut Page| {
            judged.text(page);
            if self.explain {
                let in_time = question.deciding.contains(&Consistency::Linearizable);
                judged.explain(
                    if in_time { Consistency::Linearizable } else { Consistency::Sequential },
                    page,
                );
            }
        };
        self.present(at, (judged.answer.validity, judged.standing()), page, text, || {
            Verdict::Registers(judged.json())
        })
    }

    /// Several histories get a numbered folder each, since their names may be alike.
    fn save(&self, at: usize, name: &str, proof: impl FnOnce() -> Proof) -> Result<()> {
        let Some(mut folder) = self.directory.clone() else { return Ok(()) };
        if self.files.len() > 1 {
            let stem = Path::new(&self.files[at]).file_stem().unwrap_or_default();
            folder.push(format!("{}-{}", at + 1, stem.display()));
        }
        files::make_folder(&folder)?;
        let (proof, mut page) = (proof(), Page::new(100));
        proof.write(&mut page);
        let write = |ending: &str, text: &str| {
            let file = folder.join(format!("{name}.{ending}"));
            Inputs::of(&self.files).refuse_overwriting(&file)?;
            files::write(&file, text)
        };
        proof.svg_file().map_or(Ok(()), |svg| write("svg", &svg))?;
        write("txt", &page.plain())
    }
}
