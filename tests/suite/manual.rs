//! The README and `docs/`, followed as a reader would.
//!
//! Each page gets an empty folder. A block marked `file=NAME` is saved there. In an `sh` block,
//! each `isolab` command must run. In a `console` block, each must also print what follows it,
//! where `...` stands for any text.

use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;

use crate::harness::Suite;
use crate::support::{PROGRAM, finish, isolab, project_file, read};

fn pages() -> Vec<PathBuf> {
    let docs = glob::glob(project_file("docs/*.md").to_str().unwrap()).unwrap().flatten();
    docs.chain([project_file("README.md")]).collect()
}

pub fn register(suite: &mut Suite) {
    for page in pages() {
        let text = read(&page);
        let servers = ["postgres", "mysql", "mariadb"]
            .into_iter()
            .map(|engine| (engine, engine))
            .chain([("psycopg", "postgres"), ("psycopg", "python drivers")])
            .filter(|(word, _)| blocks(&text).any(|(_, body)| body.contains(word)))
            .map(|(_, need)| need)
            .collect_vec();
        suite.add(
            format!("manual::follows::{}", page.file_stem().unwrap().display()),
            &servers,
            move || follow(&page),
        );
    }
    crate::tests!(suite, &[]; each_command_has_an_example_and_each_flag_is_in_the_manual, generated_files_are_the_product_s_own, the_matrix_is_the_recorded_one);
}

/// What follows each opening fence, and the block's text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn flat(text: &str) -> String {
    text.split_whitespace().join(" ")
}

fn run(folder: &Path, command: &str, shown: &str) {
    // These need a server of the reader's own, or never end.
    if !command.starts_with("isolab ")
        || command.contains("://")
        || command.starts_with("isolab serve")
    {
        return;
    }
    let script = format!("isolab() {{ \"$0\" \"$@\"; }}; {command}");
    let outcome =
        finish(Command::new("sh").args(["-c", &script, PROGRAM]).current_dir(folder), b"");
    assert!([0, 1].contains(&outcome.status), "{command}: {outcome:#?}");
    let printed = flat(&outcome.stdout);
    flat(shown).split("...").map(str::trim).fold(&printed[..], |rest, piece| {
        rest.split_once(piece)
            .unwrap_or_else(|| panic!("{command}: no `{piece}` in\n{}", outcome.stdout))
            .1
    });
}

fn follow(page: &Path) {
    let (text, folder) = (read(page), tempfile::tempdir().unwrap());
    for (kind, body) in blocks(&text) {
        match (kind, kind.split_once(" file=")) {
            (_, Some((_, name))) => {
                std::fs::write(folder.path().join(name), format!("{body}\n")).unwrap()
            }
            ("sh", _) => body.lines().for_each(|command| run(folder.path(), command, "")),
            ("console", _) => {
                for exchange in format!("\n{body}").split("\n$ ").skip(1) {
                    let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    run(folder.path(), command, shown);
                }
            }
            _ => {}
        }
    }
    let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    for link in links.filter(|link| !link.contains("://")) {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
        assert!(target.exists(), "{link}");
        let slug = |heading: &str| {
            heading
                .trim_start_matches('#')
                .trim()
                .to_lowercase()
                .replace(' ', "-")
                .replace(['`', ',', '.', '\'', '"'], "")
        };
        assert!(
            anchor.is_empty()
                || read(target).lines().any(|line| line.starts_with('#') && slug(line) == anchor),
            "{link}"
        );
    }
}

fn each_command_has_an_example_and_each_flag_is_in_the_manual() {
    let (manual, help) = (pages().iter().map(read).join("\n"), isolab(&["--help"]).stdout);
    let entries = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.starts_with("  help"));
    let commands = entries
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty())
        .collect_vec();
    assert!(commands.len() > 10);
    for command in commands {
        let help = isolab(&[command, "--help"]);
        help.says(&[&format!("Example: isolab {command}")]);
        for flag in flags(&help.stdout) {
            assert!(flags(&manual).contains(&flag), "{command} {flag}");
        }
    }
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| word.starts_with("--"))
}

fn generated_files_are_the_product_s_own() {
    for (file, command) in [
        ("write-skew.svg", "run write-skew -l si -f svg"),
        ("map.svg", "replicate -f svg"),
        ("catalogue.md", "list -f markdown"),
    ] {
        let written = isolab(&command.split(' ').collect_vec()).stdout;
        assert!(
            written == read(project_file("docs").join(file)),
            "run: isolab {command} -o docs/{file}"
        );
    }
}

/// Other tests hold the engines to their recordings.
fn the_matrix_is_the_recorded_one() {
    let page = read(project_file("docs/matrix.md")).replace('*', "").to_lowercase();
    let sections = page.split("\n### `").skip(1).collect_vec();
    assert_eq!(sections.len(), 8);
    for section in sections {
        let engine = section.split('`').next().unwrap();
        let profile =
            read(project_file(&format!("engines/{}.toml", engine.split(',').next().unwrap())));
        let profile: toml::Table = profile.to_lowercase().parse().unwrap();
        for (scenario, cells) in profile["recorded"][engine].as_table().unwrap() {
            let cells =
                cells.as_array().unwrap().iter().map(|cell| cell.as_str().unwrap()).join(" | ");
            let row = format!(
                "| {} | {cells} |",
                if scenario == "levels" { "scenario" } else { scenario }
            );
            assert!(section.contains(&row), "{engine}: {row}");
        }
    }
}
