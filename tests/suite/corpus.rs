//! Other people's test files, read from the folder that `ISOLAB_CORPUS` names.

use crate::support::{Suite, corpus_file, isolab, read};

pub fn register(suite: &mut Suite) {
    for engine in ["mvcc", "postgres"] {
        suite.add(format!("corpus::isolation_specs_on_{engine}"), &["corpus", engine], move || {
            isolation_specs(engine)
        });
    }
}

fn isolation_specs(engine: &str) {
    let index = read(corpus_file("pgspecs/index.tsv"));
    let rows = index.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>());
    let names: Vec<&str> = rows.filter(|row| row[1].contains(engine)).map(|row| row[0]).collect();
    assert!(!names.is_empty());
    for name in names {
        let spec = corpus_file(&format!("pgspecs/{name}.spec"));
        let printed =
            isolab(&["run", spec.to_str().unwrap(), "-e", engine, "-f", "isolationtester"]);
        assert!(
            printed.stdout == read(spec.with_extension("out")),
            "{name} differs:\n{}{}",
            printed.stdout,
            printed.stderr
        );
    }
}
