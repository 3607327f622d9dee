//! Flags in, reports out.

mod advise;
mod catalogue;
mod check;
mod clean;
mod confluence;
mod explore;
mod files;
mod import;
mod matrix;
mod output;
mod race;
mod replicate;
mod run;
mod search;
mod serve;
mod signals;
mod stress;

use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::cancel::Cancel;
use crate::check::Validity;
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::lab::{Run, Verdict};
use crate::report::Detail;
use crate::scenario::{Rules, Scenario, Unit};
use crate::threads;

/// What can go wrong when these transactions run at once, on this database, at this level, and why?
#[derive(Parser)]
#[command(version, after_help = "Start with: isolab run write-skew")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the catalogue's scenarios
    #[command(after_help = "Example: isolab list")]
    List(catalogue::List),
    /// Print a catalogue scenario's source, to copy and edit
    #[command(after_help = "Example: isolab show write-skew > mine.sql")]
    Show(catalogue::Show),
    /// Play a scenario and explain what happened
    #[command(
        after_help = "Example: isolab run write-skew --engine postgres --level repeatable-read"
    )]
    Run(run::Arguments),
    /// Compare engines and levels over many scenarios
    #[command(after_help = "Example: isolab matrix --engine postgres --engine mysql")]
    Matrix(matrix::Arguments),
    /// Try every order of a scenario's steps, and show the simplest that goes wrong
    #[command(after_help = "Example: isolab explore write-skew --confirm postgres")]
    Explore(explore::Arguments),
    /// Find the levels and changes that make a scenario safe in every order
    #[command(after_help = "Example: isolab advise double-booking")]
    Advise(advise::Arguments),
    /// Run each session on its own copy of the data, and see whether merging them breaks a rule
    #[command(after_help = "Example: isolab confluence write-skew")]
    Confluence(confluence::Arguments),
    /// Make a scenario of an application's statement logs and its dump
    #[command(
        after_help = "Example: isolab import alice.log bob.log --setup dump.sql --output checkout.sql"
    )]
    Import(import::Arguments),
    /// Try every order of live programs' statements, through a proxy
    #[command(
        after_help = "Example: isolab race --setup dump.sql --client 'python shop.py buy alice' --client 'python shop.py buy bob'"
    )]
    Race(race::Arguments),
    /// Check recorded histories against consistency models
    #[command(
        after_help = "Example: isolab check history.edn --consistency-models snapshot-isolation"
    )]
    Check(check::Arguments),
    /// Run a random concurrent workload, record its history and check it
    #[command(
        after_help = "Example: isolab stress --engine postgres --level repeatable-read --txns 5000"
    )]
    Stress(stress::Arguments),
    /// Simulate replicated data, and search for schedules that break its consistency
    #[command(after_help = "Example: isolab replicate --replicas 3 --read 2 --write 2")]
    Replicate(replicate::Arguments),
    /// Open the lab in a browser
    #[command(after_help = "Example: isolab serve --engine postgres")]
    Serve(serve::Arguments),
    /// Remove the scratch databases that killed runs have left on a server
    #[command(
        after_help = "Example: isolab clean --engine postgres://ann@localhost/postgres --dry-run"
    )]
    Clean(clean::Arguments),
    /// Print a shell's completion script
    #[command(
        after_help = "Example: isolab completions fish > ~/.config/fish/completions/isolab.fish"
    )]
    Completions {
        shell: clap_complete::Shell,
        #[command(flatten)]
        output: output::Output,
    },
}

/// The exit status.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Fine = 0,
    Wrong = 1,
    Error = 2,
    Undecided = 3,
}

const ENGINE_HELP: &str = "mvcc, innodb, oracle-model, sqlserver-model, sqlite, postgres, mysql, mariadb, or a postgres:// or mysql:// URL. A server's bare name starts a throwaway server. \
    Settings follow commas, as in mariadb,innodb_snapshot_isolation=ON";

/// Flags that every command which plays scenarios has.
#[derive(Args)]
struct Playing {
    /// An isolation level; repeat for several [default: each of the engine's distinct levels]
    #[arg(short, long, value_name = "LEVEL")]
    level: Vec<String>,
    /// Work in a new schema of a PostgreSQL URL's database, for roles that may not create a database
    #[arg(long)]
    scratch_schema: bool,
    /// Let a scenario do all that a URL's role may, even to data outside the scratch space
    #[arg(long)]
    unconfined: bool,
}

/// Flags that say how a scenario's sessions behave as programs.
#[derive(Args)]
struct Programs {
    /// What must appear to run alone [default: a session that uses a value from an earlier transaction, and else each transaction]
    #[arg(long, value_enum)]
    unit: Option<Unit>,
    /// Run a transaction again when it fails with 40001 or 40P01
    #[arg(long)]
    retry: bool,
    /// More setup, such as a dump, which runs before the scenario's own; repeat for several
    #[arg(long, value_name = "FILE")]
    setup: Vec<std::path::PathBuf>,
}

impl Programs {
    /// The scenario's rules, and the flags' on top of them.
    fn rules(&self, scenario: &Scenario) -> Rules {
        let mut rules = Rules { unit: self.unit.or(scenario.rules.unit), ..scenario.rules.clone() };
        if self.retry {
            rules.retry_conflicts();
        }
        rules
    }
}

#[derive(Args)]
struct Verbosity {
    /// Show every step, column, row and fix, however long the report gets
    #[arg(short, long)]
    verbose: bool,
}

impl Verbosity {
    fn detail(&self) -> Detail {
        if self.verbose { Detail::Full } else { Detail::Brief }
    }
}

/// These come last, where they cannot scroll out of sight.
fn warn_of_slips(scenario: &Scenario) {
    for warning in crate::report::warnings(scenario) {
        warn(&format!("{}, {warning}", scenario.file.name));
    }
}

const DEFAULT_ENGINE: &str = "[default: mvcc] Without this flag, MySQL's SQL runs on innodb";

/// For scenarios that come without `--engine`. Each item is the built-in engine that speaks one's SQL.
fn default_engine<'a>(fitting: impl IntoIterator<Item = &'a str>) -> &'static str {
    let mut fitting = fitting.into_iter();
    if fitting.next() == Some("innodb") && fitting.all(|name| name == "innodb") {
        say("note: this is MySQL's SQL, so it runs on innodb");
        "innodb"
    } else {
        "mvcc"
    }
}

impl Playing {
    /// Engines are parsed here and not by clap, whose messages would repeat a URL's password.
    fn engine(&self, argument: &str) -> Result<EngineChoice> {
        let mut choice: EngineChoice = argument.parse()?;
        (choice.scratch_schema, choice.unconfined) = (self.scratch_schema, self.unconfined);
        Ok(choice)
    }
}

impl Status {
    fn of_runs<'a>(runs: impl Iterator<Item = &'a Run>, deny: bool) -> Self {
        let verdicts: Vec<Verdict> = runs.filter(|_| deny).map(Run::verdict).collect();
        if verdicts.contains(&Verdict::Wrong) {
            Self::Wrong
        } else if verdicts.contains(&Verdict::Undecided) {
            Self::Undecided
        } else {
            Self::Fine
        }
    }
}

impl From<Validity> for Status {
    fn from(validity: Validity) -> Self {
        match validity {
            Validity::Valid => Self::Fine,
            Validity::Invalid => Self::Wrong,
            Validity::Unknown => Self::Undecided,
        }
    }
}

fn warn(text: &str) {
    say(&format!("warning: {}", crate::report::printable(text)));
}

fn complain(error: &Error) {
    say(&error.to_string());
}

fn say(text: &str) {
    use std::io::Write;
    // With standard error gone too, the exit status is all that is left to say it.
    let _ = writeln!(anstream::stderr(), "{}", hide_passwords(text));
}

/// For text that may repeat an argument.
fn hide_passwords(text: &str) -> String {
    let pattern = regex_lite::Regex::new(r"(://[^:/\s]*:)\S*@|(password=)[^&\s']*")
        .expect("the pattern is valid");
    pattern
        .replace_all(text, |found: &regex_lite::Captures| {
            found.get(1).map_or("password=***".into(), |user| format!("{}***@", user.as_str()))
        })
        .into_owned()
}

/// Runs the `isolab` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        let (text, hidden) = (error.to_string(), hide_passwords(&error.to_string()));
        if text == hidden || !error.use_stderr() {
            error.exit()
        } else {
            clap::Error::raw(error.kind(), hidden.trim_start_matches("error: ")).exit()
        }
    });
    let cancel = Cancel::default();
    let shared = cancel.clone();
    let work = move || match cli.command {
        Command::List(arguments) => arguments.execute(),
        Command::Show(arguments) => arguments.execute(),
        Command::Run(arguments) => arguments.execute(&shared),
        Command::Matrix(arguments) => arguments.execute(&shared),
        Command::Explore(arguments) => arguments.execute(&shared),
        Command::Advise(arguments) => arguments.execute(&shared),
        Command::Confluence(arguments) => arguments.execute(&shared),
        Command::Import(arguments) => arguments.execute(&shared),
        Command::Race(arguments) => arguments.execute(&shared),
        Command::Check(arguments) => arguments.execute(),
        Command::Stress(arguments) => arguments.execute(&shared),
        Command::Replicate(arguments) => arguments.execute(),
        Command::Serve(arguments) => arguments.execute(&shared),
        Command::Clean(arguments) => arguments.execute(),
        Command::Completions { shell, output } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "isolab", &mut script);
            output.write(&String::from_utf8_lossy(&script)).map(|()| Status::Fine)
        }
    };
    let worker = threads::builder().spawn(work).map_err(Error::new);
    let status = worker
        .and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    match status {
        Ok(status) => ExitCode::from(status as u8),
        Err(_) if cancel.is_requested() => {
            complain(&Error::new("interrupted"));
            ExitCode::from(130)
        }
        Err(error) => {
            complain(&error);
            ExitCode::from(Status::Error as u8)
        }
    }
}
