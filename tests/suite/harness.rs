//! Registering tests with what they need, so that one whose server is absent shows as ignored.

use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::Trial;

use crate::support::{find_mysqld, find_program, project_file};

/// Those of `tests/applications/requirements.txt`.
static HAS_PYTHON_DRIVERS: LazyLock<bool> = LazyLock::new(|| {
    let imports = Command::new("python3")
        .args(["-c", "import django, psycopg, pymysql, pytest, sqlalchemy"])
        .output();
    imports.is_ok_and(|imports| imports.status.success())
});

#[derive(Default)]
pub struct Suite {
    pub trials: Vec<Trial>,
}

impl Suite {
    /// `needs` lists engines, and `corpus` for other people's test files.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        needs: &[&str],
        test: impl FnOnce() + Send + 'static,
    ) {
        let missing = needs.iter().find(|need| !is_present(need));
        let is_ignored = missing.is_some_and(|need| {
            *need == "corpus" || std::env::var_os("ISOLAB_REQUIRE_ALL").is_none()
        });
        let missing = missing.map(|need| format!("{need} is not installed"));
        let run = move || {
            missing.map_or(Ok(()), Err)?;
            test();
            Ok(())
        };
        self.trials.push(Trial::test(name, run).with_ignored_flag(is_ignored));
    }
}

/// Registers functions of the calling module under their own names.
#[macro_export]
macro_rules! tests {
    ($suite:ident, $needs:expr; $($test:ident),+ $(,)?) => {
        $($suite.add(concat!(module_path!(), "::", stringify!($test)).trim_start_matches("suite::"), $needs, $test);)+
    };
}

fn is_present(need: &str) -> bool {
    match need.split(',').next().unwrap() {
        "postgres" => !find_program("initdb").is_empty(),
        "mariadb" => !find_program("mariadbd").is_empty(),
        "mysql" => find_mysqld().is_some(),
        "corpus" => std::env::var_os("ISOLAB_CORPUS").is_some(),
        "site" => std::env::var_os("ISOLAB_SITE").is_some(),
        "mvcc" | "innodb" | "oracle-model" | "sqlserver-model" | "sqlite" => true,
        "python drivers" => *HAS_PYTHON_DRIVERS,
        "node-postgres" => project_file("tests/applications/node_modules/pg").exists(),
        program => !find_program(program).is_empty(),
    }
}
