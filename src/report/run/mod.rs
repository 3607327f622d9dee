//! The parts from which reports of a run are made.

pub mod graph;
pub mod inside;
pub mod player;
pub mod slide;
pub mod timeline;
pub mod verdicts;
