//! A safetensors file has no order of its own, so its arrays come by name, and `layer.10` before `layer.2`. That order
//! may place an array only where the shapes or the numbers bear it out.

use std::collections::HashMap;

use super::{Input, key_words};
use crate::arrays::StoredArray;

const ADVICE: &str = "name the arrays as the parameters are named; JAX keeps those names with `debug_info=True`";

/// A run of digits or of other characters in a key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    Number(u64),
    Text(&'a [u8]),
}

fn pieces(key: &str) -> Vec<Piece<'_>> {
    let runs = key.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let number = |run: &[u8]| str::from_utf8(run).ok()?.parse().ok();
    runs.map(|run| number(run).map_or(Piece::Text(run), Piece::Number)).collect()
}

fn differ_only_in_numbers(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(pieces);
    a.len() == b.len()
        && a.iter().zip(&b).all(|pair| matches!(pair, (Piece::Number(_), Piece::Number(_))) || pair.0 == pair.1)
}

/// Puts `queue`, whose arrays are to go to `places` in turn, in the one order that is sure, or says why there is none.
pub(super) fn settle(queue: &mut [usize], arrays: &[StoredArray], places: &[&Input]) -> Result<(), String> {
    let sorted_file =
        |array: usize| arrays[array].checkpoint.as_ref().filter(|_| !key_words(&arrays[array]).is_empty());
    let mut start = 0;
    for run in queue.chunk_by_mut(|&a, &b| sorted_file(a) == sorted_file(b)) {
        // An order that is not the text's is the caller's own.
        if sorted_file(run[0]).is_some() && run.is_sorted_by_key(|&array| arrays[array].key()) {
            settle_file(run, arrays, &places[start..])?;
        }
        start += run.len();
    }
    Ok(())
}

fn settle_file(by_text: &mut [usize], arrays: &[StoredArray], places: &[&Input]) -> Result<(), String> {
    let key = |array: usize| arrays[array].key().unwrap_or_default();
    let mut first_of_shape = HashMap::new();
    for &array in by_text.iter() {
        let first = *first_of_shape.entry(arrays[array].shape()).or_insert(array);
        if !differ_only_in_numbers(key(first), key(array)) {
            let (first, second) = (key(first), &arrays[array]);
            return Err(format!("`{first}` and {second} have one shape, so nothing says which goes where; {ADVICE}"));
        }
    }

    // JAX flattens a list by number and a dictionary by text, and the keys do not say which of them the program takes.
    let mut by_number = by_text.to_vec();
    by_number.sort_by_cached_key(|&array| pieces(key(array)));
    let Some((&early, &late)) = by_text.iter().zip(&by_number).find(|(a, b)| a != b) else { return Ok(()) };
    let fits =
        |order: &[usize]| order.iter().zip(places).all(|(&it, place)| arrays[it].shape().dims() == place.shape.dims());
    match (fits(by_text), fits(&by_number)) {
        (true, true) => {
            let (early, late) = (&arrays[early], key(late));
            return Err(format!("nothing says whether {early} comes before or after `{late}`; {ADVICE}"));
        }
        (false, true) => by_text.copy_from_slice(&by_number),
        // A shape that fits neither order is reported when it is checked.
        (_, false) => {}
    }
    Ok(())
}
