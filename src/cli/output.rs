//! Where results and progress go.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::files::{self, Inputs};
use crate::error::{Error, Result};
use crate::report::{Medium, Page, html};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

/// The formats of a command whose report is a [`Page`].
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For a pull request
    Markdown,
    /// One file that needs no server
    Html,
}

impl Format {
    pub fn medium(self) -> Medium {
        match self {
            Self::Markdown => Medium::Markdown,
            Self::Html => Medium::Html,
            Self::Text | Self::Json => Medium::Terminal,
        }
    }
}

#[derive(Args)]
pub struct Output {
    /// Write the result to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// To be called before the work begins. `others` are the files that the command writes besides.
    pub fn verify<'a>(
        &'a self,
        inputs: &Inputs,
        others: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        files::verify(inputs, &Vec::from_iter(self.output.iter().chain(others)))
    }

    pub fn blank_page(&self, medium: Medium) -> Page {
        if medium != Medium::Terminal {
            return Page::of(medium);
        }
        let terminal =
            terminal_size::terminal_size_of(std::io::stdout()).filter(|_| self.output.is_none());
        terminal.map_or_else(Page::for_a_file, |(width, _)| {
            Page::new(usize::from(width.0).clamp(40, 120))
        })
    }

    /// `title` is for a browser's tab.
    pub fn show(&self, title: &str, page: Page) -> Result<()> {
        if page.medium == Medium::Html {
            return self.write(&html::document(title, maud::PreEscaped(page.finish())));
        }
        let has_colour = self.output.is_none()
            && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        self.write(&if has_colour { page.finish() } else { page.plain() })
    }

    pub fn page(&self, write: impl FnOnce(&mut Page)) -> Result<()> {
        self.page_in(Medium::Terminal, "", write)
    }

    pub fn page_in(
        &self,
        medium: Medium,
        title: &str,
        write: impl FnOnce(&mut Page),
    ) -> Result<()> {
        let mut page = self.blank_page(medium);
        write(&mut page);
        self.show(title, page)
    }

    pub fn write(&self, text: &str) -> Result<()> {
        if let Some(path) = &self.output {
            return files::write(path, text);
        }
        match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush())
        {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot write the result: {error}")))
            }
            _ => Ok(()),
        }
    }
}

/// Drawn on standard error, and only where that is a terminal.
pub fn progress(total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// For work whose size is not known beforehand.
pub fn spinner() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {elapsed} searching {msg}: {human_pos} so far");
    ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_finish(ProgressFinish::AndClear)
}
