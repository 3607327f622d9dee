//! `isolab check`.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use serde_json::{Value, json};

use super::output::{Output, TextOrJson, write_file};
use super::{Status, complain, warn};
use crate::check::transactions::{KeyOrders, Question};
use crate::check::{Model, Validity, anomalies_named};
use crate::error::{Error, Result};
use crate::history::{History, Workload};
use crate::report::history::{Checked, validity_word};
use crate::report::{self, Page};

#[derive(Args)]
pub struct Arguments {
    /// Histories in EDN, JSON or JSON Lines; - is standard input
    #[arg(required = true, value_name = "HISTORY")]
    files: Vec<String>,
    /// What the operations work on [default: inferred from the history]
    #[arg(short, long, value_enum)]
    model: Option<Workload>,
    #[command(flatten)]
    demands: Demands,
    /// Write each anomaly's explanation to a file in this folder
    #[arg(short, long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Print only each file's name and true, false or unknown
    #[arg(short, long)]
    quiet: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
}

/// What a history is held to.
#[derive(Args)]
pub(super) struct Demands {
    /// The models that must hold, with commas between them, or none
    #[arg(short, long, value_delimiter = ',', value_name = "MODELS")]
    consistency_models: Vec<String>,
    /// Anomalies that must not occur, besides those that the models forbid
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    anomalies: Vec<String>,
    /// For registers: assume that a write comes after what its transaction read from that key
    #[arg(long)]
    wfr_keys: bool,
    /// For registers: assume that each key is sequentially consistent
    #[arg(long)]
    sequential_keys: bool,
    /// For registers: assume that each key is linearizable
    #[arg(long)]
    linearizable_keys: bool,
}

impl Demands {
    pub(super) fn question(&self, default: &'static Model) -> Result<Question> {
        let named =
            self.consistency_models.iter().filter(|name| !name.eq_ignore_ascii_case("none"));
        let mut models: Vec<&Model> = named.map(|name| Model::named(name)).try_collect()?;
        models.extend(self.consistency_models.is_empty().then_some(default));
        let anomalies: Vec<_> =
            self.anomalies.iter().map(|name| anomalies_named(name)).flatten_ok().try_collect()?;
        if models.is_empty() && anomalies.is_empty() {
            return Err(Error::new("with no model and no anomaly there is nothing to check")
                .help("add --anomalies, as in --anomalies G1,G2"));
        }
        let key_orders = KeyOrders {
            writes_follow_reads: self.wfr_keys,
            sequential: self.sequential_keys,
            linearizable: self.linearizable_keys,
        };
        Ok(Question { models, anomalies, key_orders })
    }
}

/// One file's verdict, ready to show.
struct Verdict {
    validity: Validity,
    json: Value,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        let question = self.demands.question(Model::strongest())?;
        self.output.spare(&self.files)?;
        let (mut page, mut verdicts, mut errors) =
            (self.output.blank_page(), Vec::new(), Vec::new());
        for (at, file) in self.files.iter().enumerate() {
            match self.check(at, &question, &mut page) {
                Ok(verdict) => verdicts.push(verdict),
                Err(error) => {
                    complain(&error);
                    errors.push(json!({"file": file, "message": error.message()}));
                }
            }
        }
        let Some(worst) = verdicts.iter().map(|verdict| verdict.validity).min() else {
            return Ok(Status::Error);
        };
        let status = if errors.is_empty() { worst.into() } else { Status::Error };
        match self.format {
            TextOrJson::Text => self.output.show(page)?,
            TextOrJson::Json => {
                let results: Value = verdicts.into_iter().map(|verdict| verdict.json).collect();
                self.output
                    .write(&report::json::document(json!({"results": results, "errors": errors})))?
            }
        }
        Ok(status)
    }

    fn check(&self, at: usize, question: &Question, page: &mut Page) -> Result<Verdict> {
        let file = &self.files[at];
        let History { transactions, warnings } = History::open(file, self.model)?;
        warnings.iter().for_each(|warning| warn(&format!("{file}: {warning}")));
        let answer = question.ask(&transactions).map_err(|mistake| mistake.in_file(file))?;
        let checked = Checked { history: &transactions, question, answer: &answer };
        page.record(&[file, validity_word(answer.validity)]);
        if !self.quiet {
            checked.text(page);
            page.gap();
        }
        if let Some(folder) = self.folder_for(at)? {
            for finding in checked.objections() {
                let mut own = Page::new(100);
                checked.proof(finding).write(&mut own);
                write_file(&folder.join(format!("{}.txt", finding.anomaly)), &own.plain())?;
            }
        }
        let mut json = json!({"file": file, "warnings": warnings});
        report::json::extend(&mut json, checked.json());
        Ok(Verdict { validity: answer.validity, json })
    }

    /// Several histories get a numbered folder each, since their names may be alike.
    fn folder_for(&self, at: usize) -> Result<Option<PathBuf>> {
        let Some(mut folder) = self.directory.clone() else { return Ok(None) };
        if self.files.len() > 1 {
            let stem = Path::new(&self.files[at]).file_stem().unwrap_or_default();
            folder.push(format!("{}-{}", at + 1, stem.display()));
        }
        std::fs::create_dir_all(&folder)
            .map_err(|error| Error::new(format!("cannot make {}: {error}", folder.display())))?;
        Ok(Some(folder))
    }
}
