//! The eigenvectors of a symmetric tridiagonal matrix, by Cuppen's divide and conquer.
//!
//! Each level joins pairs of blocks. In the basis of their eigenvectors a pair is `D + rho z z'`, whose eigenvalues are
//! the roots of `1 / rho + sum z² / (d - x)`, one after each pole `d`. As Gu and Eisenstat showed, the vectors are
//! orthogonal if `z` is computed afresh from the roots.
//!
//! There is no deflation, which is serial. Instead each `z` is kept away from zero, and each pole is taken to lie a
//! little further than the one before. Both change the matrix, whose largest elements are about one, by less than
//! rounding does. The spacing is far below the poles' precision, so it is added only to their differences.

use xlava_kernel::{Bundle, Element, Index, Type, Value};

use super::Step;
use super::counted::{fold, repeat};
use super::lines::{Matrix, Span};
use super::number::{bit_count, epsilon, exponent_range};
use super::product::{self, Product, Tile};
use super::team::Team;
use super::two_sided::COUPLINGS;
use crate::schedule::routine::LONGEST_TILE;

/// The lines of the workspace. The poles in order, with their `z` and the old vector that each belongs to.
const POLES: usize = 0;
const WEIGHTS: usize = 1;
const SOURCES: usize = 2;
/// Each root, as its nearest pole, the number of that, and its distance from it.
const ORIGINS: usize = 3;
const ORIGIN_NUMBERS: usize = 4;
const OFFSETS: usize = 5;
/// The `z` for which those roots are exact.
const EXACT_WEIGHTS: usize = 6;

/// In units of roundoff: the least `z` and `rho`, and the spacing, which all the poles of the largest matrix add up.
const NEGLIGIBLE: f64 = 1.0 / 16.0;
const SPACING: f64 = 1.0 / (1 << 17) as f64;

/// A pole's value and its number.
type Pole<'k> = [Value<'k>; 2];

/// How far `a` lies above `b`, to full relative accuracy.
fn gap<'k>(a: Pole<'k>, b: Pole<'k>) -> Value<'k> {
    (a[1] - b[1]).mul_add(SPACING * epsilon(a[0].ty()), a[0] - b[0])
}

/// The size of the blocks that this level joins.
fn half_size(step: Step<'_>) -> Value<'_> {
    step.k.constant(Type::S32, 1) << step.k.index_value(&step.number())
}

/// The block of `size`, or of a whole tile if that is larger, that `at` is in.
fn surroundings(step: Step, at: &Index, size: Value) -> Span {
    let (size, limit) = (size.max(LONGEST_TILE), step.plan.routine.blocking.length);
    let first = (step.k.index_value(at) & -size).min(limit);
    let count = size.min(first.like(limit) - first).to_index(0, limit as i64);
    Span { first: (first / LONGEST_TILE).to_index(0, (limit / LONGEST_TILE) as i64) * LONGEST_TILE, count, limit }
}

/// One index, within the pair of blocks that is being joined.
struct Member<'a, 'k> {
    team: &'a Team<'k>,
    work: &'a Matrix<'k>,
    at: &'a Index,
    /// The pair's first index, the first of its second block, and its end.
    bounds: [Value<'k>; 3],
    /// What couples the two blocks.
    coupling: Value<'k>,
    /// Includes the pair, and is the same for neighbouring lanes.
    near: Span,
}

pub(super) fn spectra<'k>(team: &Team<'k>, [values, bands, vectors, mixing, work]: [Matrix<'k>; 5]) {
    let (k, lanes, half, n) = (team.step.k, team.lanes.one_at_a_time(), half_size(team.step), values.length);
    let for_each_member = |visit: &dyn Fn(&Member<'_, 'k>)| {
        team.phase(|| {
            lanes.fold(&0.into(), n, (), |chunk, places, ()| {
                let at = &places[0].at;
                let first = k.index_value(at) & -(half * 2);
                let bounds = [first, first + half, (first + half * 2).min(n)];
                let coupling = bands.get(COUPLINGS, bounds[1].to_index(0, n as i64 - 1)).value();
                let coupling = bounds[1].lt(n).select(coupling, coupling.like(0));
                let near = surroundings(team.step, if lanes.count <= LONGEST_TILE { chunk } else { at }, half * 2);
                k.when(places[0].counts, || visit(&Member { team, work: &work, at, bounds, coupling, near }));
            });
        });
    };
    for_each_member(&|member| member.sort(&values, &vectors));
    for_each_member(&|member| member.find_root(&values));
    for_each_member(&|member| member.find_weight());
    for_each_member(&|member| member.find_vector(&mixing));
}

impl<'k> Member<'_, 'k> {
    fn integer(&self, at: &Index) -> Value<'k> {
        self.team.step.k.index_value(at)
    }

    fn index(&self, integer: Value<'k>) -> Index {
        integer.to_index(0, self.work.length as i64 - 1)
    }

    fn get(&self, line: usize, at: &Index) -> Value<'k> {
        self.work.get(line, at).value()
    }

    fn set(&self, line: usize, at: &Index, value: Value<'k>) {
        self.work.set(line, at, Element::from_value(value.cast(self.coupling.ty())));
    }

    fn pole(&self, at: &Index) -> Pole<'k> {
        [self.get(POLES, at), self.integer(at).cast(self.coupling.ty())]
    }

    /// How far root `number` lies above `pole`.
    fn root_above(&self, number: &Index, pole: Pole<'k>) -> Value<'k> {
        gap([ORIGINS, ORIGIN_NUMBERS].map(|line| self.get(line, number)), pole) + self.get(OFFSETS, number)
    }

    fn negligible(&self) -> f64 {
        NEGLIGIBLE * epsilon(self.coupling.ty())
    }

    fn rho(&self) -> Value<'k> {
        self.coupling.abs().max(self.negligible())
    }

    /// If the blocks are not coupled, their vectors are only put in order.
    fn is_coupled(&self) -> Value<'k> {
        self.coupling.abs().gt(self.negligible())
    }

    fn is_in_pair(&self, other: &Index) -> Value<'k> {
        self.integer(other).ge(self.bounds[0]) & self.integer(other).lt(self.bounds[2])
    }

    fn over_pair<T: Bundle<'k>>(&self, start: T, add: impl Fn(&Index, T) -> T) -> T {
        let add = |other: &Index, state: T| self.is_in_pair(other).select(add(other, state.clone()), state);
        self.team.lanes.accumulate(&self.near, start, add)
    }

    fn sort(&self, values: &Matrix<'k>, vectors: &Matrix<'k>) {
        let (own, value) = (self.integer(self.at), values.get(0, self.at).value());
        let rank = self.over_pair(self.bounds[0], |other, rank| {
            let rival = values.get(0, other).value();
            rank + (rival.lt(value) | (rival.eq(value) & self.integer(other).lt(own))).cast(Type::S32)
        });
        let (middle, is_first) = (self.bounds[1], own.lt(self.bounds[1]));
        let edge = vectors.get(self.at, self.index(is_first.select(middle - 1, middle))).value();
        let weight = (!is_first & self.coupling.lt(0)).select(-edge, edge);
        let rank = self.index(rank);
        self.set(POLES, &rank, value);
        self.set(WEIGHTS, &rank, weight.abs().max(self.negligible()).copysign(weight));
        self.set(SOURCES, &rank, own);
    }

    fn find_root(&self, values: &Matrix<'k>) {
        /// The last root is within this many times `rho` of its pole, since `z'z` is about two.
        const REACH: f64 = 4.0;
        let (k, ty) = (self.team.step.k, self.coupling.ty());
        let secular = |origin: Pole<'k>, offset: Value<'k>| {
            self.over_pair(offset.like(1) / self.rho(), |other, sum| {
                let weight = self.get(WEIGHTS, other);
                sum + weight * weight / (gap(self.pole(other), origin) - offset)
            })
        };
        let (own, next) = (self.pole(self.at), self.pole(&(self.at + 1)));
        let is_last = (self.integer(self.at) + 1).ge(self.bounds[2]);
        let furthest = is_last.select(self.rho() * REACH, gap(next, own) * 0.5);
        let is_near_own = is_last | secular(own, furthest).ge(0);
        let (origin, sign) = (is_near_own.select(own, next), is_near_own.select(furthest.like(1), furthest.like(-1)));

        // Halving the bits finds the distance to full relative accuracy, however small it is.
        let nearest = furthest.like(0.5f64.powi(exponent_range(ty) - 4));
        let [_, distance] = fold(k, bit_count(ty) - 1, [nearest.to_bits(), furthest.to_bits()], |_, [low, high]| {
            let middle = (low + high + 1) >> 1;
            (secular(origin, middle.bitcast(ty) * sign) * sign).ge(0).select([low, middle], [middle, high])
        });
        let offset = distance.bitcast(ty) * sign;
        self.set(ORIGINS, self.at, origin[0]);
        self.set(ORIGIN_NUMBERS, self.at, origin[1]);
        self.set(OFFSETS, self.at, offset);
        values.set(0, self.at, Element::from_value(self.is_coupled().select(origin[0] + offset, own[0])));
    }

    /// Löwner's formula.
    fn find_weight(&self) {
        let own = self.pole(self.at);
        let product = self.over_pair(own[0].like(1), |other, product| {
            let ratio = self.root_above(other, own) / gap(self.pole(other), own);
            self.integer(other).eq(self.integer(self.at)).select(product, product * ratio)
        });
        let square = product * (self.root_above(self.at, own) / self.rho());
        self.set(EXACT_WEIGHTS, self.at, square.abs().sqrt().copysign(self.get(WEIGHTS, self.at)));
    }

    /// Sets the share of each old vector in this new one.
    fn find_vector(&self, mixing: &Matrix<'k>) {
        let (k, offset) = (self.team.step.k, self.get(OFFSETS, self.at));
        // In units of the distance to the nearest pole, so that the squares are in range.
        let share =
            |other: &Index| self.get(EXACT_WEIGHTS, other) * (offset / self.root_above(self.at, self.pole(other)));
        let length = self.over_pair(offset.like(0), |other, sum| share(other).mul_add(share(other), sum)).sqrt();
        repeat(k, &self.near.count, |number| {
            let other = &self.near.first + number;
            let unmixed = k.same(&other, self.at).cast(offset.ty());
            let share = (self.is_coupled() & self.is_in_pair(&other)).select(share(&other) / length, unmixed);
            mixing.set(self.index(self.get(SOURCES, &other).cast(Type::S32)), self.at, Element::from_value(share));
        });
    }
}

/// Each line is a vector. Only the blocks along the diagonal are read or written.
pub(super) fn vectors(step: Step) {
    product::emit(step, &Mixed(step));
}

struct Mixed<'k>(Step<'k>);

impl<'k> Product<'k, 3> for Mixed<'k> {
    fn lines(&self) -> Span {
        Span::between(0, self.0.plan.routine.blocking.length)
    }

    fn along(&self) -> Span {
        self.lines()
    }

    fn terms(&self, tile: &Tile) -> Span {
        surroundings(self.0, &tile.at, half_size(self.0))
    }

    fn weight(&self, [_, mixing, _]: &[Matrix<'k>; 3], line: &Index, term: &Index) -> Element<'k> {
        mixing.get(term, line)
    }

    fn factor(&self, [old, ..]: &[Matrix<'k>; 3], term: &Index, at: &Index) -> Element<'k> {
        old.get(term, at)
    }

    fn is_needed(&self, tile: &Tile) -> Option<Value<'k>> {
        let [by_line, by_element] = [&tile.line, &tile.at].map(|at| surroundings(self.0, at, half_size(self.0) * 2));
        Some(self.0.k.same(by_line.first, by_element.first))
    }

    fn store(&self, [.., new]: &[Matrix<'k>; 3], line: &Index, at: &Index, sum: Element<'k>) {
        new.set(line, at, sum);
    }
}
