//! Why a kernel cannot be built for a target.

/// A kernel asks for more than its target has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size is above the target's limit.
    #[error("it needs {needed} {what}, and the device allows {limit}")]
    Limit {
        /// What is counted.
        what: &'static str,
        /// How many the kernel needs.
        needed: u64,
        /// How many the target allows.
        limit: u64,
    },
    /// An operation has no meaning for its operands.
    #[error("{0} is not supported")]
    Unsupported(String),
}
