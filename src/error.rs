//! What stops a command. A statement that fails inside a run is a result, not one of these.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A usage, input or connection error. Its text is ready to show, with the source line if it has one.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: Option<String>,
    place: Option<(Arc<SourceFile>, Range<usize>)>,
    is_stuck: bool,
}

#[derive(Debug)]
pub(crate) struct SourceFile {
    pub name: String,
    pub text: String,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            help: None,
            place: None,
            is_stuck: false,
        }))
    }

    pub(crate) fn at(mut self, file: &Arc<SourceFile>, span: Range<usize>) -> Self {
        self.0.place = Some((file.clone(), span));
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// A session waits for something that never comes. Another level or order may fare better.
    pub(crate) fn stuck(message: impl fmt::Display) -> Self {
        let mut error = Self::new(message);
        error.0.is_stuck = true;
        error
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.0.is_stuck
    }

    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// The text that it points into, and the place there.
    pub(crate) fn place(&self) -> Option<(&str, usize)> {
        self.0.place.as_ref().map(|(file, span)| (&*file.text, span.start))
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// A name that is none of the known ones, with the nearest as a suggestion.
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let likeness = |candidate: &str| strsim::jaro_winkler(&name.to_lowercase(), candidate);
        let nearest = known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|best| likeness(best) > 0.8);
        let error = Self::new(format!("unknown {what} `{name}`"));
        match nearest {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => error,
            None => error.help(format!("choose from: {}", known.join(", "))),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, help, place, .. } = &*self.0;
        let snippet = place.as_ref().map(|(file, span)| {
            // A long statement is marked by its first line only.
            let end =
                file.text[span.clone()].find('\n').map_or(span.end, |length| span.start + length);
            Snippet::source(&file.text)
                .path(&file.name)
                .annotation(AnnotationKind::Primary.span(span.start..end))
        });
        let report = annotate_snippets::Group::with_title(Level::ERROR.primary_title(message))
            .elements(snippet)
            .elements(help.iter().map(|help| Level::HELP.message(help)));
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

impl std::error::Error for Error {}
