//! Pairing arrays with inputs by their names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Assignment, Input, is_number, key_words};
use crate::arrays::StoredArray;
use crate::{Error, Result};

/// Gives each array to the input whose path ends in its key, and of several to the one with the shortest path.
pub(super) fn by_suffix(inputs: &[Input], arrays: &[StoredArray]) -> Result<Assignment> {
    let mut keys = HashMap::<Vec<String>, Vec<usize>>::new();
    for (position, array) in arrays.iter().enumerate() {
        keys.entry(key_words(array)).or_default().push(position);
    }
    // Each possible pair, with the number of words that the key leaves out.
    let mut pairs = Vec::new();
    for (input, path) in inputs.iter().enumerate().flat_map(|(at, input)| input.spellings().map(move |it| (at, it))) {
        for skipped in 0..path.len() {
            pairs.extend(keys.get(&path[skipped..]).into_iter().flatten().map(|&array| (skipped, input, array)));
        }
    }
    pairs.sort_unstable();
    pairs.dedup();

    let (mut array_of, mut input_of) = (vec![None; inputs.len()], vec![None; arrays.len()]);
    for (skipped, input, array) in pairs {
        match (array_of[input], input_of[array]) {
            (None, None) => (array_of[input], input_of[array]) = (Some((skipped, array)), Some((skipped, input))),
            (Some((rank, other)), None) if rank == skipped => {
                let (first, second): (&StoredArray, _) = (&arrays[other], &arrays[array]);
                return Err(Error::Mismatch(format!("both {first} and {second} are named like {}", inputs[input])));
            }
            (None, Some((rank, other))) if rank == skipped => {
                let (first, second): (&Input, _) = (&inputs[other], &inputs[input]);
                return Err(Error::Mismatch(format!("{} is named like both {first} and {second}", arrays[array])));
            }
            _ => {}
        }
    }
    Ok(array_of.into_iter().map(|pair| Some(pair?.1)).collect())
}

/// An array and an input that match once a prefix is taken off the key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    input: usize,
    array: usize,
}

/// `direct`, with the matches of the one prefix that the most keys need, such as `model.`. If none stands out, nothing.
pub(super) fn with_common_prefix(inputs: &[Input], arrays: &[StoredArray], direct: &Assignment) -> Option<Assignment> {
    let keys: Vec<_> = arrays.iter().map(key_words).collect();
    let matched: BTreeSet<usize> = direct.iter().flatten().copied().collect();
    let tails = tails(inputs);
    let mut prefixes = BTreeMap::<&[String], BTreeSet<Pair>>::new();
    for (array, key) in keys.iter().enumerate().filter(|(array, _)| !matched.contains(array)) {
        // A number in a prefix would put one layer in another's place.
        for length in (1..key.len()).take_while(|&length| !is_number(&key[length - 1])) {
            let (prefix, rest) = key.split_at(length);
            if let Some(&[input]) = tails.get(rest).map(Vec::as_slice) {
                prefixes.entry(prefix).or_default().insert(Pair { input, array });
            }
        }
    }

    prefixes.retain(|prefix, pairs| {
        let source = pairs.first().map(|pair| &arrays[pair.array].checkpoint);
        let unprefixed = matched.iter().filter(|&&array| Some(&arrays[array].checkpoint) == source).count();
        let is_common = pairs.len() >= unprefixed;
        // Such as an optimiser's state, which has an array for each weight that is matched already.
        let is_copy = pairs.iter().any(|pair| direct[pair.input].is_some());
        let is_in_paths = matched.iter().any(|&array| keys[array].starts_with(prefix));
        let is_one_to_one = pairs.iter().map(|pair| pair.input).collect::<BTreeSet<_>>().len() == pairs.len();
        is_common && is_one_to_one && !is_copy && !is_in_paths
    });
    let most = prefixes.values().map(BTreeSet::len).max()?;
    let mut best = prefixes.values().filter(|pairs| pairs.len() == most);
    let pairs = best.next()?;
    if best.any(|rival| rival != pairs) {
        return None;
    }
    let mut assignment = direct.clone();
    for pair in pairs {
        assignment[pair.input] = Some(pair.array);
    }
    Some(assignment)
}

/// The inputs for each thing that may follow a key's prefix: a path, less some of the words that all the leaves of its
/// argument start with.
fn tails(inputs: &[Input]) -> HashMap<Vec<String>, Vec<usize>> {
    let mut roots = HashMap::<String, Vec<String>>::new();
    for path in inputs.iter().map(Input::path) {
        let Some(argument) = path.first() else { continue };
        let root = roots.entry(argument.clone()).or_insert_with(|| path.clone());
        let shared = root.iter().zip(&path).take_while(|(a, b)| a == b).count();
        root.truncate(shared);
    }
    let mut tails = HashMap::<Vec<String>, Vec<usize>>::new();
    for (position, input) in inputs.iter().enumerate() {
        for path in input.spellings() {
            let root = path.first().and_then(|argument| roots.get(argument)).map_or(0, Vec::len);
            for tail in (0..=root).filter_map(|skipped| path.get(skipped..)) {
                // Numbers alone say nothing: `Arg_1` need not be `layer.1`.
                if !tail.iter().all(|word| is_number(word)) {
                    tails.entry(tail.to_vec()).or_default().push(position);
                }
            }
        }
    }
    tails
}
