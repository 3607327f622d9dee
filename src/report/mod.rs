//! Views of the lab's results. Nothing here decides anything.

pub mod advise;
pub mod caveats;
mod chart;
pub mod diagram;
pub mod explore;
mod grid;
pub mod history;
pub mod html;
pub mod json;
pub mod matrix;
mod page;
mod picture;
pub mod proof;
pub mod registers;
mod remarks;
pub mod replicate;
pub mod run;
pub mod stress;
pub mod tester;
pub mod text;
pub mod textbook;
mod words;

pub use page::{Medium, Page, Tone, printable};
pub use words::warnings;
