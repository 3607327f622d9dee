//! Each module of the crate uses only those on lower lines of the diagram in `docs/architecture.md`.

use std::collections::BTreeMap;

use regex_lite::Regex;

/// For each module, its line, counted from the top.
fn layers() -> BTreeMap<String, usize> {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let diagram = page.split("```text\n").find(|block| block.starts_with("cli")).unwrap();
    let lines = diagram.lines().take_while(|line| *line != "```").enumerate();
    let names = |line: &str| {
        line.split("   ").next().unwrap().split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    lines.flat_map(|(at, line)| names(line).into_iter().map(move |name| (name, at))).collect()
}

/// The top-level items that a file at this depth names. A group shows as `{`.
fn reached(source: &str, depth: usize) -> Vec<String> {
    let (code, _unit_tests) =
        source.split_once("#[cfg(test)]\nmod tests {").unwrap_or((source, ""));
    let to_root =
        Regex::new(&format!(r"(?:\bcrate::|(?:super::){{{depth}}})(\w+|\{{|\*)")).unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| to_root.captures_iter(line)).map(|found| found[1].to_owned()).collect()
}

#[test]
fn no_module_uses_one_on_its_own_or_a_higher_line() {
    let (layers, mut breaches, mut uses) = (layers(), Vec::new(), 0);
    for file in glob::glob("src/**/*.rs").unwrap().map(Result::unwrap) {
        let path = file.strip_prefix("src").unwrap().with_extension("");
        let parts: Vec<&str> =
            path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        if ["lib", "main"].contains(&parts[0]) {
            continue;
        }
        let own =
            layers.get(parts[0]).unwrap_or_else(|| panic!("{} is not in the diagram", parts[0]));
        for used in reached(&std::fs::read_to_string(&file).unwrap(), parts.len()) {
            uses += 1;
            // What is in no layer is an item of lib.rs, which could be anything.
            if used != parts[0] && layers.get(&used).is_none_or(|theirs| theirs <= own) {
                breaches.push(format!("{} uses {used}", file.display()));
            }
        }
    }
    assert!(uses > 500, "only {uses} paths were found");
    assert_eq!(breaches, [""; 0]);
}

#[test]
fn every_way_up_is_seen() {
    let source = "use crate::cli::main;\nuse super::super::web;\nuse crate::{report};\nuse super::sibling;\n// crate::comment";
    assert_eq!(reached(source, 2), ["cli", "web", "{"]);
}
