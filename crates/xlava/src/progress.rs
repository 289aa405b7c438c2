//! Telling the user what takes so long.

use std::fmt;
use std::sync::Arc;

/// How far a client has come with a program. It displays as a status line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe the fields")]
pub enum Progress<'a> {
    /// The program was in no cache, and its compilation starts.
    #[non_exhaustive]
    Compiling { program: &'a str },
    /// So many of the fusions that have several schedules have been timed.
    #[non_exhaustive]
    Tuning { program: &'a str, done: usize, fusions: usize },
    /// The driver has accepted so many of the program's kernels.
    #[non_exhaustive]
    Loading { program: &'a str, done: usize, kernels: usize },
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compiling { program } => write!(f, "compiling {program}"),
            Self::Tuning { program, done, fusions } => write!(f, "tuning {program}: {done} of {fusions} fusions"),
            Self::Loading { program, done, kernels } => write!(f, "loading {program}: {done} of {kernels} kernels"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Observer(pub(crate) Arc<dyn Fn(Progress<'_>) + Send + Sync>);

impl Default for Observer {
    fn default() -> Self {
        Self(Arc::new(|_| {}))
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
