//! Tests of the built program that are found by folder, are repeated for each engine, or need a server.
//!
//! A test that needs a database server or the outside corpus shows as ignored where that is
//! absent. With `ISOLAB_REQUIRE_ALL` set, a missing server is a failure instead.

mod advice;
mod applications;
mod cases;
mod classroom;
mod confinement;
mod corpus;
mod differential;
mod dumps;
mod engines;
mod explore;
mod expressions;
mod harness;
mod histories;
mod import;
mod innodb;
mod libpq;
mod manual;
mod models;
mod mysql;
mod postgres;
mod race;
mod reduction;
mod registers;
mod reports;
mod scripts;
mod sqlx_client;
mod statements;
mod stress;
#[path = "../support/mod.rs"]
mod support;
mod transaction_oracle;
mod twin;
mod verdicts;
mod waits;

fn main() {
    if let [_, flag, form] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == sqlx_client::FLAG
    {
        return sqlx_client::main(form);
    }
    let mut suite = harness::Suite::default();
    for register in [
        // These are long and mostly wait, so they start while there is other work for the cores.
        race::register,
        advice::register,
        applications::register,
        cases::register,
        confinement::register,
        classroom::register,
        corpus::register,
        differential::register,
        dumps::register,
        import::register,
        innodb::register,
        engines::register,
        explore::register,
        expressions::register,
        histories::register,
        libpq::register,
        manual::register,
        models::register,
        transaction_oracle::register,
        stress::register,
        mysql::register,
        postgres::register,
        reduction::register,
        registers::register,
        reports::register,
        scripts::register,
        statements::register,
        twin::register,
        verdicts::register,
        waits::register,
    ] {
        register(&mut suite);
    }
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), suite.trials).exit();
}
