//! What a program takes and returns.

use xlava_shape::Shape;

/// The shapes of a program's parameters and result, and the memory that they share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The parameters, by number.
    pub parameters: Vec<Parameter>,
    /// The result: an array, or nested tuples.
    pub result: Shape,
    /// Result leaves that reuse an argument's memory. Each leaf appears at most once on either side.
    pub aliases: Vec<Alias>,
}

impl Signature {
    /// A signature without aliases.
    pub fn new(parameters: impl IntoIterator<Item = Parameter>, result: Shape) -> Self {
        Self { parameters: parameters.into_iter().collect(), result, aliases: Vec::new() }
    }

    /// The same with one more alias.
    #[must_use]
    pub fn with_alias(mut self, alias: Alias) -> Self {
        self.aliases.push(alias);
        self
    }
}

/// One parameter of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Parameter {
    /// A name for messages.
    pub name: String,
    /// An array, or nested tuples.
    pub shape: Shape,
}

impl Parameter {
    /// A named parameter.
    pub fn new(name: impl Into<String>, shape: Shape) -> Self {
        Self { name: name.into(), shape }
    }
}

/// A result leaf that takes over the memory of an argument leaf of the same size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    /// The leaf within the result.
    pub result_leaf: usize,
    /// The parameter's number.
    pub parameter: usize,
    /// The leaf within that parameter.
    pub parameter_leaf: usize,
    /// What happens when the argument is only borrowed.
    pub kind: AliasKind,
}

/// What happens to an aliased argument that the caller does not donate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AliasKind {
    /// It stays intact: the result gets new memory, filled from the argument before the first thunk.
    May,
    /// It is an error, before anything runs.
    Must,
    /// As for `May`, but the compiler chose the pairing for a `buffer_donor`, so the result is not the argument's
    /// next value: a handle that is passed and kept does not see it.
    Donor,
}
