//! Views of the lab's results. Nothing here decides anything.

pub mod advise;
pub mod diagram;
pub mod explore;
pub mod json;
pub mod matrix;
mod page;
pub mod tester;
pub mod text;
mod words;

pub use page::Page;
