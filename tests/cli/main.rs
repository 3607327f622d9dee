//! Tests of the built program that need nothing else.

mod faults;
mod input;
mod properties;
mod register_oracle;
mod schedules;
#[path = "../support/mod.rs"]
mod support;
