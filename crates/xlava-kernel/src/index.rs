//! Integer index expressions that know their range and simplify as they are built.
//!
//! An [`Index`] is always a canonical sum, so a reshape followed by its inverse gives back the very expression
//! that it started from, and the range proves most bounds checks away.

mod divide;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::{Add, Mul, Sub};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

/// A constant plus a weighted sum of variables, quotients, remainders and clamps.
#[derive(Clone)]
pub struct Index(Rc<Sum>);

#[derive(PartialEq)]
struct Sum {
    /// First, so that unequal sums are told apart without walking them.
    hash: u64,
    /// In a canonical order, each atom once, with no zero weight.
    terms: Vec<(Atom, i64)>,
    constant: i64,
    range: (i64, i64),
    size: u32,
}

/// A part of a sum that is not itself linear.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    Variable {
        id: u32,
        min: i64,
        max: i64,
    },
    /// The dividend is never negative, here and in a remainder.
    Quotient(Index, i64),
    Remainder(Index, i64),
    Clamp(Index, i64, i64),
}

impl Atom {
    fn range(&self) -> (i64, i64) {
        match self {
            Atom::Variable { min, max, .. } | Atom::Clamp(_, min, max) => (*min, *max),
            Atom::Quotient(x, divisor) => (x.min() / divisor, x.max() / divisor),
            Atom::Remainder(_, divisor) => (0, divisor - 1),
        }
    }

    fn operand(&self) -> Option<&Index> {
        match self {
            Atom::Variable { .. } => None,
            Atom::Quotient(x, _) | Atom::Remainder(x, _) | Atom::Clamp(x, ..) => Some(x),
        }
    }
}

impl Index {
    /// An unknown between `min` and `max`, both included.
    pub fn variable(id: u32, min: i64, max: i64) -> Index {
        Index::atom(Atom::Variable { id, min, max })
    }

    /// The row-major position of `index` in an array of `dims`.
    pub fn linearize(index: &[Index], dims: &[usize]) -> Index {
        index.iter().zip(dims).fold(Index::from(0), |position, (i, &extent)| position * extent + i)
    }

    /// The inverse of [`Index::linearize`]. The first result is within its dimension only if `self` is in the array.
    pub fn delinearize(&self, dims: &[usize]) -> Vec<Index> {
        let mut rest = self.clone();
        let mut index = vec![Index::from(0); dims.len()];
        for axis in (1..dims.len()).rev() {
            let extent = dims[axis].max(1);
            index[axis] = &rest % extent;
            rest = rest / extent;
        }
        if let Some(first) = index.first_mut() {
            *first = rest;
        }
        index
    }

    /// The nearest value between `min` and `max`, both included.
    #[must_use]
    pub fn clamp(&self, min: i64, max: i64) -> Index {
        if min <= self.min() && self.max() <= max {
            return self.clone();
        }
        Index::atom(Atom::Clamp(self.clone(), self.min().clamp(min, max), self.max().clamp(min, max)))
    }

    /// The nearest valid position along a dimension of `extent` elements.
    #[must_use]
    pub fn within(&self, extent: usize) -> Index {
        self.clamp(0, extent.max(1) as i64 - 1)
    }

    /// No value is lower than this.
    pub fn min(&self) -> i64 {
        self.0.range.0
    }

    /// No value is higher than this.
    pub fn max(&self) -> i64 {
        self.0.range.1
    }

    /// The value, if it does not vary.
    pub fn as_constant(&self) -> Option<i64> {
        self.0.terms.is_empty().then_some(self.0.constant)
    }

    /// The number of atoms when written out in full: a measure of the cost of computing it.
    pub fn size(&self) -> u32 {
        self.0.size
    }

    /// Whether some variable for which `test` holds occurs anywhere in the expression.
    pub fn mentions(&self, test: &impl Fn(u32) -> bool) -> bool {
        self.0.terms.iter().any(|(atom, _)| match atom {
            Atom::Variable { id, .. } => test(*id),
            _ => atom.operand().is_some_and(|x| x.mentions(test)),
        })
    }

    /// Whether some variable for which `test` holds occurs in a quotient or a remainder.
    pub fn divides(&self, test: &impl Fn(u32) -> bool) -> bool {
        self.0.terms.iter().any(|(atom, _)| match atom {
            Atom::Variable { .. } => false,
            Atom::Clamp(x, ..) => x.divides(test),
            Atom::Quotient(x, _) | Atom::Remainder(x, _) => x.mentions(test),
        })
    }

    /// The value when each variable has the one that `value_of` gives for its id.
    pub fn evaluate(&self, value_of: &impl Fn(u32) -> i64) -> i64 {
        let atom_value = |atom: &Atom| match atom {
            Atom::Variable { id, .. } => value_of(*id),
            Atom::Quotient(x, divisor) => x.evaluate(value_of).div_euclid(*divisor),
            Atom::Remainder(x, divisor) => x.evaluate(value_of).rem_euclid(*divisor),
            Atom::Clamp(x, min, max) => x.evaluate(value_of).clamp(*min, *max),
        };
        self.0.terms.iter().map(|(atom, weight)| atom_value(atom) * weight).sum::<i64>() + self.0.constant
    }

    /// The expression with the variable `id` replaced by `value`.
    pub(crate) fn substitute(&self, id: u32, value: &Index) -> Index {
        if !self.mentions(&|other| other == id) {
            return self.clone();
        }
        self.terms().iter().fold(Index::from(self.constant()), |sum, (atom, weight)| {
            let term = match atom {
                Atom::Variable { id: own, .. } if *own == id => value.clone(),
                Atom::Variable { .. } => Index::atom(atom.clone()),
                Atom::Quotient(x, divisor) => divide::quotient(&x.substitute(id, value), *divisor),
                Atom::Remainder(x, divisor) => divide::remainder(&x.substitute(id, value), *divisor),
                Atom::Clamp(x, min, max) => x.substitute(id, value).clamp(*min, *max),
            };
            sum.plus(&term, *weight)
        })
    }

    /// The weight of the variable `id`, if it occurs in a term of its own and nowhere else.
    pub(crate) fn weight_of(&self, id: u32) -> Option<i64> {
        let is_nested = self.terms().iter().filter_map(|(atom, _)| atom.operand()).any(|x| x.mentions(&|it| it == id));
        let own = self.terms().iter().find(|(atom, _)| matches!(atom, Atom::Variable { id: it, .. } if *it == id));
        own.filter(|_| !is_nested).map(|(_, weight)| *weight)
    }

    /// Two parts that add up to this. The second has the terms of least weight, and lies in `0..reach`.
    pub(crate) fn split_by_reach(&self, reach: usize) -> (Index, Index) {
        // Half is for the constant, so that neighbouring offsets mostly have the same first part.
        let half = reach as i64 / 2;
        let mut terms = self.terms().to_vec();
        terms.sort_by_key(|(_, weight)| weight.abs());
        let mut near = Index::from(0);
        for (atom, weight) in terms {
            let wider = near.plus(&Index::atom(atom), weight);
            if wider.max() - wider.min() <= half {
                near = wider;
            }
        }
        let near = &near - near.min() + self.min().rem_euclid(half);
        (self - &near, near)
    }

    pub(crate) fn terms(&self) -> &[(Atom, i64)] {
        &self.0.terms
    }

    pub(crate) fn constant(&self) -> i64 {
        self.0.constant
    }

    /// The largest number that divides every weight; zero for a constant.
    pub(crate) fn step(&self) -> i64 {
        self.0.terms.iter().fold(0, |divisor, (_, weight)| divide::gcd(divisor, *weight))
    }

    fn atom(atom: Atom) -> Index {
        match atom.range() {
            (min, max) if min == max => Index::sum(Vec::new(), min),
            _ => Index::sum(vec![(atom, 1)], 0),
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [(atom, 1)] if self.constant() == 0 => Some(atom),
            _ => None,
        }
    }

    fn sum(mut terms: Vec<(Atom, i64)>, constant: i64) -> Index {
        terms.sort_by_key(|(atom, _)| FxBuildHasher.hash_one(atom));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 += next.1;
            }
            same
        });
        terms.retain(|(_, weight)| *weight != 0);
        divide::recombine(&terms, constant).unwrap_or_else(|| Index::canonical(terms, constant))
    }

    fn canonical(terms: Vec<(Atom, i64)>, constant: i64) -> Index {
        let (mut range, mut size) = ((constant, constant), 0u32);
        for (atom, weight) in &terms {
            let (min, max) = atom.range();
            let (a, b) = (min.saturating_mul(*weight), max.saturating_mul(*weight));
            range = (range.0.saturating_add(a.min(b)), range.1.saturating_add(a.max(b)));
            size = size.saturating_add(atom.operand().map_or(0, Index::size)).saturating_add(1);
        }
        let hash = FxBuildHasher.hash_one((&terms, constant));
        Index(Rc::new(Sum { hash, terms, constant, range, size }))
    }

    /// `self + other * factor`.
    fn plus(&self, other: &Index, factor: i64) -> Index {
        let scaled = other.terms().iter().map(|(atom, weight)| (atom.clone(), weight * factor));
        if other.terms().is_empty() {
            return self.shifted(other.constant() * factor);
        }
        Index::sum(self.terms().iter().cloned().chain(scaled).collect(), self.constant() + other.constant() * factor)
    }

    /// `self + amount`, which leaves the terms as they are.
    fn shifted(&self, amount: i64) -> Index {
        if amount == 0 {
            return self.clone();
        }
        Index::canonical(self.terms().to_vec(), self.constant() + amount)
    }
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Index {}

impl Hash for Index {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Self {
        index.clone()
    }
}

macro_rules! constants {
    ($($number:ty),*) => {$(
        impl From<$number> for Index {
            fn from(constant: $number) -> Self {
                Index::sum(Vec::new(), constant as i64)
            }
        }
    )*};
}
constants!(i32, i64, usize);

macro_rules! operators {
    ($($index:ty),*) => {$(
        impl<T: Into<Index>> Add<T> for $index {
            type Output = Index;
            fn add(self, other: T) -> Index {
                self.plus(&other.into(), 1)
            }
        }

        impl<T: Into<Index>> Sub<T> for $index {
            type Output = Index;
            fn sub(self, other: T) -> Index {
                self.plus(&other.into(), -1)
            }
        }

        impl Mul<usize> for $index {
            type Output = Index;
            fn mul(self, factor: usize) -> Index {
                Index::from(0).plus(&self, factor as i64)
            }
        }

        /// Rounds down, also for negative values.
        impl std::ops::Div<usize> for $index {
            type Output = Index;
            fn div(self, divisor: usize) -> Index {
                divide::quotient(&self, divisor as i64)
            }
        }

        /// Never negative.
        impl std::ops::Rem<usize> for $index {
            type Output = Index;
            fn rem(self, divisor: usize) -> Index {
                divide::remainder(&self, divisor as i64)
            }
        }
    )*};
}
operators!(Index, &Index);

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (atom, weight) in self.terms() {
            match atom {
                Atom::Variable { id, .. } => write!(f, "v{id}")?,
                Atom::Quotient(x, divisor) => write!(f, "({x:?})/{divisor}")?,
                Atom::Remainder(x, divisor) => write!(f, "({x:?})%{divisor}")?,
                Atom::Clamp(x, min, max) => write!(f, "clamp({x:?}, {min}, {max})")?,
            }
            write!(f, "*{weight} + ")?;
        }
        write!(f, "{}", self.constant())
    }
}
