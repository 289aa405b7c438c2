//! The arrays and inputs that names did not pair. They go in order, unless that could put a weight in a wrong place.

use std::collections::HashSet;
use std::path::Path;

use super::{Assignment, Input, key_words, spelling, text_order, words};
use crate::arrays::StoredArray;
use crate::{Error, Result};

/// How many keys or parameters a message names.
const SHOWN: usize = 6;

pub(super) struct Leftovers<'a> {
    inputs: &'a [Input],
    arrays: &'a [StoredArray],
    named: &'a Assignment,
    /// The words of each array's key, and of each input's path.
    keys: Vec<Vec<String>>,
    paths: Vec<Vec<String>>,
    /// The inputs with no array yet.
    open: Vec<usize>,
    /// The arrays with no input yet, spare ones included.
    unmatched: Vec<usize>,
    /// The arguments, by their first word, of which some leaves were found by name.
    named_arguments: HashSet<String>,
}

impl<'a> Leftovers<'a> {
    pub(super) fn new(inputs: &'a [Input], arrays: &'a [StoredArray], named: &'a Assignment) -> Self {
        let matched: HashSet<usize> = named.iter().flatten().copied().collect();
        let found = inputs.iter().zip(named).filter(|(_, array)| array.is_some());
        Self {
            inputs,
            arrays,
            named,
            keys: arrays.iter().map(key_words).collect(),
            paths: inputs.iter().map(Input::path).collect(),
            open: (0..inputs.len()).filter(|&input| named[input].is_none()).collect(),
            unmatched: (0..arrays.len()).filter(|array| !matched.contains(array)).collect(),
            named_arguments: found.filter_map(|(input, _)| input.argument()).collect(),
        }
    }

    /// Whether the input should have been found by name, as other leaves of its argument were.
    pub(super) fn is_weight(&self, input: usize) -> bool {
        self.inputs[input].argument().is_some_and(|argument| self.named_arguments.contains(&argument))
    }

    /// The whole assignment.
    pub(super) fn assign(&self) -> Result<Assignment> {
        let mut queue = self.without_spares();
        if let Some(&extra) = queue.get(self.open.len()) {
            let (array, wanted) = (&self.arrays[extra], self.inputs.len());
            return Err(self.refusal(format!("{array} has no parameter: the program takes {wanted} in all")));
        }
        let places: Vec<_> = self.open.iter().map(|&input| &self.inputs[input]).collect();
        text_order::settle(&mut queue, self.arrays, &places).map_err(|doubt| self.refusal(doubt))?;

        let is_complete = queue.len() == self.open.len();
        let mut assignment = self.named.clone();
        for (&input, &array) in self.open.iter().zip(&queue) {
            let displaces_weight = self.is_weight(input) && !self.stands_in(array, input, is_complete);
            if displaces_weight || (!is_complete && self.is_filed_as_another(array, input)) {
                let (input, array) = (&self.inputs[input], &self.arrays[array]);
                return Err(self.refusal(format!("no array is named like {input}, and {array} would take its place")));
            }
            assignment[input] = Some(array);
        }
        if let Some((input, array)) = self.misspelling(&assignment, is_complete) {
            let (input, array) = (&self.inputs[input], &self.arrays[array]);
            return Err(self.refusal(format!("no array is named like {input}, though {array} comes near")));
        }
        Ok(assignment)
    }

    /// Checkpoints hold more than a program needs.
    fn without_spares(&self) -> Vec<usize> {
        let is_checkpoint = |array: usize| self.arrays[array].checkpoint.is_some();
        let all_match = self.open.is_empty() && !self.inputs.is_empty();
        let checkpoint_matches = self.named.iter().flatten().any(|&array| is_checkpoint(array));
        let is_spare = |array: usize| {
            (all_match && self.arrays[array].key.is_some()) || (checkpoint_matches && is_checkpoint(array))
        };
        self.unmatched.iter().copied().filter(|&array| !is_spare(array)).collect()
    }

    fn has_name(&self, array: usize) -> bool {
        !self.keys[array].is_empty()
    }

    fn fits(&self, array: usize, input: usize) -> bool {
        self.arrays[array].shape().dims() == self.inputs[input].shape.dims()
    }

    /// Whether an array is surely meant for a weight that was not found by name.
    fn stands_in(&self, array: usize, weight: usize, is_complete: bool) -> bool {
        let fits_nothing_else = || self.open.iter().all(|&input| self.fits(array, input) == (input == weight));
        !self.has_name(array) && (is_complete || fits_nothing_else())
    }

    /// Whether, beside arrays that were found by name, this one is in a file that is named after another open input.
    fn is_filed_as_another(&self, array: usize, input: usize) -> bool {
        let StoredArray { key: None, origin, .. } = &self.arrays[array] else { return false };
        let stem: Vec<_> = words(&Path::new(origin).file_stem().unwrap_or_default().to_string_lossy()).collect();
        let names_count = self.open.len() < self.inputs.len();
        names_count && self.open.iter().any(|&other| other != input && self.paths[other] == stem)
    }

    /// An input, and an array that seems to be meant for it but goes elsewhere or nowhere.
    fn misspelling(&self, assignment: &Assignment, is_complete: bool) -> Option<(usize, usize)> {
        for &input in &self.open {
            let is_given_outright = is_complete && assignment[input].is_some_and(|array| !self.has_name(array));
            for &array in &self.unmatched {
                let is_superseded = is_given_outright && !assignment.contains(&Some(array));
                let goes_elsewhere = assignment[input] != Some(array) && !is_superseded;
                let may_be_meant = self.has_name(array) && self.fits(array, input) && goes_elsewhere;
                if may_be_meant && self.resembles(array, input) {
                    return Some((input, array));
                }
            }
        }
        None
    }

    fn resembles(&self, array: usize, input: usize) -> bool {
        let (key, own) = (&self.keys[array], &self.paths[input]);
        if !self.is_weight(input) && !spelling::is_typo(key, own) {
            return false;
        }
        let distance = spelling::distance(key, own);
        self.paths.iter().all(|other| spelling::distance(key, other) >= distance)
    }

    /// The error for a problem, with the keys that matched nothing and the nearest parameter of each.
    fn refusal(&self, mut problem: String) -> Error {
        let mut keys: Vec<usize> = self.unmatched.iter().copied().filter(|&array| self.has_name(array)).collect();
        keys.sort_by_key(|&array| !self.open.iter().any(|&input| self.fits(array, input)));
        for &array in keys.iter().take(SHOWN) {
            let key = &self.keys[array];
            let rank = |&&input: &&usize| (!self.fits(array, input), spelling::distance(key, &self.paths[input]));
            problem += &format!("\n  `{}` matches no name", self.arrays[array].key().unwrap_or_default());
            if let Some(&nearest) = self.open.iter().min_by_key(rank) {
                problem += &format!("; the nearest is {}", self.inputs[nearest]);
            }
        }
        if keys.len() > SHOWN {
            problem += &format!("\n  and {} more keys", keys.len() - SHOWN);
        }
        let missing: Vec<_> = self.open.iter().filter(|&&input| self.is_weight(input)).collect();
        if missing.len() > 1 {
            let names: Vec<_> = missing.iter().take(SHOWN).map(|&&input| &*self.inputs[input].name).collect();
            problem += &format!("\n  {} weights are missing, among them `{}`", missing.len(), names.join("`, `"));
        }
        Error::Mismatch(problem)
    }
}
