use xlava_shape::{Code, Shape};

/// Why a program could not be evaluated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    /// The program is not valid HLO.
    #[error(transparent)]
    Invalid(#[from] xlava_hlo::Error),
    /// There are too few arguments, or too many.
    #[error("the program takes {expected} arguments, but {given} were given")]
    #[non_exhaustive]
    ArgumentCount { expected: usize, given: usize },
    /// An argument has the wrong shape.
    #[error("parameter {parameter} is {expected}, but the argument is {given}")]
    #[non_exhaustive]
    ArgumentShape { parameter: usize, expected: Shape, given: Shape },
    /// The result of an op depends on more than its operands, or the op does more than give a result.
    #[error("the interpreter cannot evaluate {0}, which needs a run on a device")]
    NeedsRuntime(String),
    /// The interpreter has no definition of an op.
    #[error("the interpreter does not support {0}")]
    Unsupported(String),
}

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> Code {
        match self {
            Self::Invalid(error) => error.code(),
            Self::ArgumentCount { .. } | Self::ArgumentShape { .. } => Code::InvalidArgument,
            Self::NeedsRuntime(_) | Self::Unsupported(_) => Code::Unimplemented,
        }
    }
}
