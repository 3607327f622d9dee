//! Tests of the built program, through its command line.
//!
//! A test that needs a database server or the outside corpus shows as ignored where that is
//! absent. With `ISOLAB_REQUIRE_ALL` set, a missing server is a failure instead.

mod applications;
mod browser;
mod cases;
mod classroom;
mod confinement;
mod corpus;
mod differential;
mod engines;
mod explore;
mod faults;
mod histories;
mod input;
mod manual;
mod mysql;
mod oracle;
mod postgres;
mod programs;
mod properties;
mod register_oracle;
mod registers;
mod reports;
mod schedules;
mod scripts;
mod statements;
mod stress;
mod support;
mod twin;
mod verdicts;

fn main() {
    let mut suite = support::Suite::default();
    for register in [
        applications::register,
        cases::register,
        confinement::register,
        classroom::register,
        corpus::register,
        schedules::register,
        differential::register,
        engines::register,
        explore::register,
        faults::register,
        histories::register,
        manual::register,
        input::register,
        oracle::register,
        stress::register,
        mysql::register,
        postgres::register,
        properties::register,
        register_oracle::register,
        registers::register,
        reports::register,
        scripts::register,
        statements::register,
        twin::register,
        verdicts::register,
    ] {
        register(&mut suite);
    }
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suite.trials).exit();
}
