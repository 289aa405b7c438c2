//! The one error type.

use std::io;
use std::path::{Path, PathBuf};

use xlava_executor::{DeviceError, Rejected, RuntimeError};
use xlava_shape::{ArrayShape, Code};
use xlava_target::MatrixUnit;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure in any layer. `?` converts each layer's own error to it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    /// A shape or a literal could not be made or read.
    #[error(transparent)]
    Shape(#[from] xlava_shape::Error),
    /// A module could not be parsed, built or verified.
    #[cfg(feature = "compiler")]
    #[error(transparent)]
    Hlo(#[from] xlava_hlo::Error),
    /// A module could not be compiled.
    #[cfg(feature = "compiler")]
    #[error(transparent)]
    Compile(#[from] xlava_compiler::Error),
    /// The interpreter could not run a module.
    #[cfg(feature = "compiler")]
    #[error(transparent)]
    Eval(#[from] xlava_eval::Error),
    /// The device, a run, a feed or a handle failed.
    #[error(transparent)]
    Run(#[from] xlava_executor::Error),
    /// The bytes of a compiled program could not be read.
    #[error(transparent)]
    Program(#[from] xlava_program::Error),
    /// A file could not be read, or does not hold arrays.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read { path: PathBuf, cause: io::Error },
    /// The program in a file could not be parsed.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    InFile { path: PathBuf, cause: Box<Error> },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write { path: PathBuf, cause: io::Error },
    /// An array from a file is not what the program takes.
    #[error("expected {expected}, but {name} is {found}")]
    #[non_exhaustive]
    WrongArray { name: String, expected: ArrayShape, found: String },
    /// Arrays and parameters do not pair up.
    #[error("{0}")]
    Mismatch(String),
    /// A compiled program uses cooperative matrices that failed their check on this device.
    #[error(
        "`{program}` uses {form} cooperative matrices, which cannot be trusted on {device}: {fault}; run its source \
         instead, or compile it for a target without matrices, such as `portable`"
    )]
    #[non_exhaustive]
    FaultyMatrices { program: String, form: MatrixUnit, device: String, fault: String },
    /// An environment variable has a value that means nothing.
    #[error("{variable} is `{value}`, but must be {expected}")]
    #[non_exhaustive]
    Environment { variable: &'static str, value: String, expected: &'static str },
    /// A check was limited to a name that none of its programs has.
    #[error("nothing to check has `{only}` in its name")]
    #[non_exhaustive]
    NothingToCheck { only: String },
}

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> Code {
        match self {
            Self::Shape(error) => error.code(),
            #[cfg(feature = "compiler")]
            Self::Hlo(error) => error.code(),
            #[cfg(feature = "compiler")]
            Self::Compile(error) => error.code(),
            #[cfg(feature = "compiler")]
            Self::Eval(error) => error.code(),
            Self::Run(error) => error.code(),
            Self::Program(error) => error.code(),
            Self::Read { cause, .. } | Self::Write { cause, .. } => match cause.kind() {
                io::ErrorKind::NotFound => Code::NotFound,
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Code::PermissionDenied,
                io::ErrorKind::StorageFull | io::ErrorKind::OutOfMemory => Code::ResourceExhausted,
                io::ErrorKind::InvalidData | io::ErrorKind::IsADirectory => Code::InvalidArgument,
                _ => Code::Unknown,
            },
            Self::FaultyMatrices { .. } => Code::FailedPrecondition,
            Self::NothingToCheck { .. } => Code::NotFound,
            Self::InFile { cause, .. } => cause.code(),
            Self::WrongArray { .. } | Self::Mismatch(_) | Self::Environment { .. } => Code::InvalidArgument,
        }
    }

    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        Self::Run(error.into())
    }
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        Self::Run(error.into())
    }
}

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        Self::Run(rejected.into())
    }
}
