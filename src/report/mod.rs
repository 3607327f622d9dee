//! Views of the lab's results. Nothing here decides anything.

pub mod advise;
pub mod chart;
pub mod diagram;
pub mod explore;
pub mod history;
pub mod json;
pub mod matrix;
mod page;
pub mod proof;
pub mod registers;
pub mod replicate;
pub mod stress;
pub mod tester;
pub mod text;
mod words;

pub use page::{Page, printable};
