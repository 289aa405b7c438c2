use std::fmt;

use xlava_shape::Code;

/// What is wrong with a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text or the bytes are not a program.
    Syntax,
    /// The program breaks a rule of HLO, most often about shapes.
    Invalid,
    /// The program may be valid, but uses something that xlava does not support.
    Unsupported,
}

/// A place in a program's text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The line, counted from 1.
    pub line: usize,
    /// The column in characters, counted from 1.
    pub column: usize,
    /// The text just before and just after this place, within its line.
    around: (String, String),
}

impl Location {
    fn new(text: &str, offset: usize) -> Self {
        const CONTEXT: usize = 70;
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let start = before.rsplit('\n').next().unwrap_or_default();
        let width = start.chars().count();
        // A line can hold megabytes of one constant, and tabs would move the caret.
        let show = |line: &str, skip| -> String {
            line.chars().skip(skip).take(CONTEXT).map(|c| if c.is_control() { ' ' } else { c }).collect()
        };
        let around = (show(start, width.saturating_sub(CONTEXT)), show(after.lines().next().unwrap_or_default(), 0));
        Self { line: before.matches('\n').count() + 1, column: width + 1, around }
    }
}

/// Why a program could not be parsed, built or verified.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    location: Option<Box<Location>>,
}

impl Error {
    /// An error without a location, for a reader of another format. Not part of the API.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), location: None }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// This error with `context` before its message. Not part of the API.
    #[doc(hidden)]
    #[must_use]
    pub fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// This error located at a byte `offset` of `text`. Not part of the API.
    #[doc(hidden)]
    #[must_use]
    pub fn at(self, text: &str, offset: usize) -> Self {
        Self { location: Some(Box::new(Location::new(text, offset))), ..self }
    }

    /// What is wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The status code.
    pub fn code(&self) -> Code {
        match self.kind {
            ErrorKind::Syntax | ErrorKind::Invalid => Code::InvalidArgument,
            ErrorKind::Unsupported => Code::Unimplemented,
        }
    }

    /// The description, without the location.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where in the text the fault is, if the program came from text.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_deref()
    }
}

impl From<xlava_shape::Error> for Error {
    fn from(error: xlava_shape::Error) -> Self {
        Self::invalid(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Location { line, column, around: (before, after) }) = self.location() else {
            return f.write_str(&self.message);
        };
        let (gutter, indent) = (line.to_string().len(), before.chars().count());
        writeln!(f, "line {line}, column {column}: {}", self.message)?;
        write!(f, "{line} | {before}{after}\n{:gutter$} | {:indent$}^", "", "")
    }
}

/// Returns an error of kind `Invalid` with a formatted message, unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::invalid(format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;
