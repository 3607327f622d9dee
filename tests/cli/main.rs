//! Tests of the built program that need nothing else.

mod collections;
mod confluence;
mod faults;
mod input;
mod library;
mod logs;
mod long_reports;
mod pasted;
mod properties;
mod register_oracle;
mod replicate;
mod schedules;
mod specs;
#[path = "../support/mod.rs"]
mod support;
