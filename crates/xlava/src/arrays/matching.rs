//! Which array goes to which parameter.

mod leftovers;
mod names;
mod spelling;
mod text_order;

use std::fmt;

use xlava_shape::{ArrayShape, ShapeIndex};

use self::leftovers::Leftovers;
use super::StoredArray;
use crate::{Result, Signature};

/// For each input, the position of its array.
type Assignment = Vec<Option<usize>>;

/// An array that a program takes: a parameter, or a leaf of one that is a tuple. It displays as messages name it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The parameter's number.
    pub parameter: usize,
    /// The parameter's name. JAX gives the argument's path, such as `params['dense']['kernel']`.
    pub name: String,
    /// The leaf within the parameter.
    pub index: ShapeIndex,
    /// Its shape.
    pub shape: ArrayShape,
}

impl Input {
    /// The arrays that a program takes, in order. Tokens are left out.
    pub fn all(signature: &Signature) -> Vec<Input> {
        let mut inputs = Vec::new();
        for (parameter, described) in signature.parameters.iter().enumerate() {
            inputs.extend(described.shape.indexed_leaves().into_iter().filter_map(|(index, leaf)| {
                Some(Input {
                    parameter,
                    name: described.name.clone(),
                    index,
                    shape: leaf.as_array()?.with_default_layout(),
                })
            }));
        }
        inputs
    }

    /// The words of its path. HLO text may have put a number after the name, as in `x.1`.
    fn spellings(&self) -> impl Iterator<Item = Vec<String>> {
        let bare = self.name.rsplit_once('.').filter(|(_, number)| is_number(number));
        let names = [Some(self.name.as_str()), bare.map(|(name, _)| name)].into_iter().flatten();
        names.map(|name| words(name).chain(self.index.iter().map(usize::to_string)).collect())
    }

    /// Its shortest spelling.
    fn path(&self) -> Vec<String> {
        self.spellings().last().unwrap_or_default()
    }

    /// The name of the argument that it is a leaf of, if it is not a whole one.
    fn argument(&self) -> Option<String> {
        let path = self.path();
        (path.len() > 1).then(|| path[0].clone())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "parameter {} (`{}`)", self.parameter, self.name)?;
        if self.index.is_empty() { Ok(()) } else { write!(f, " at index {}", self.index) }
    }
}

/// Punctuation is left out, since each tool has its own and HLO's names turn it all into underscores.
fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from)
}

/// None for an array that has only a number, or no key.
fn key_words(array: &StoredArray) -> Vec<String> {
    let key = array.key().filter(|_| super::number(array).is_none());
    key.into_iter().flat_map(words).collect()
}

fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}

/// The array for each of `inputs`, if it has one. Types and dimensions are not checked.
///
/// An array goes to the input whose path ends in its key, punctuation aside: `dense.kernel` goes to
/// `params['dense']['kernel']`. Of several such inputs it takes the one with the shortest path. Keys may have a common
/// prefix that the paths lack, such as `model.`.
///
/// The other arrays go to the other inputs in order, and one too many is an error. But checkpoints hold more than a
/// program needs, so once a name in a safetensors file has matched, or all inputs have, the rest of those arrays are
/// ignored.
///
/// It is an error if a missing or misspelt weight would give its place to another array, or if only the text order of
/// a safetensors file's keys would decide between arrays of one shape.
pub fn assign<'a>(inputs: &[Input], arrays: &'a [StoredArray]) -> Result<Vec<Option<&'a StoredArray>>> {
    let direct = names::by_suffix(inputs, arrays)?;
    let without_prefix = || Leftovers::new(inputs, arrays, &direct).assign();
    let assignment = match names::with_common_prefix(inputs, arrays, &direct) {
        None => without_prefix()?,
        Some(named) => {
            let leftovers = Leftovers::new(inputs, arrays, &named);
            // Where only some keys match under the prefix, a sure order that agrees with them places the rest.
            let agrees = |by_order: &Assignment| {
                inputs.iter().enumerate().all(|(at, input)| match (named[at], by_order[at].map(|it| &arrays[it])) {
                    (Some(_), _) => by_order[at] == named[at],
                    (None, _) if !leftovers.is_weight(at) => true,
                    (None, array) => {
                        array.is_some_and(|it| it.key.is_some() && it.shape().dims() == input.shape.dims())
                    }
                })
            };
            leftovers.assign().or_else(|refusal| without_prefix().ok().filter(agrees).ok_or(refusal))?
        }
    };
    Ok(assignment.into_iter().map(|position| Some(&arrays[position?])).collect())
}
