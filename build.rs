//! The catalogue and the engine profiles are compiled in, and Cargo must be told that adding a
//! file to either folder is a change.

fn main() {
    println!("cargo::rerun-if-changed=anomalies");
    println!("cargo::rerun-if-changed=engines");
}
