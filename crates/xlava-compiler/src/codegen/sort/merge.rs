//! The comparisons of a sort: a network for a few records, and merges that many invocations share.
//!
//! Whatever the comparator answers, each record comes out exactly once.

use xlava_hlo::ComputationId;
use xlava_kernel::{Bundle, Index, Value};
use xlava_shape::ElementType;

use crate::codegen::elemental::{Elemental, Parts};

/// An element of each array. Narrow floats travel as their bits, which keeps NaN payloads and saves recoding them.
pub(super) type Record<'k> = Parts<'k>;

/// Reads the record at a position, or any record if there is none.
pub(super) type Source<'a, 'k> = &'a dyn Fn(Value<'k>) -> Record<'k>;

/// The type in which a record holds elements of `ty`.
pub(super) fn carrier(ty: ElementType) -> ElementType {
    match ty.bit_width() {
        16 if ty.is_float() => ElementType::U16,
        8 if ty.is_float() => ElementType::U8,
        _ => ty,
    }
}

/// Two sorted ranges of positions, each as its start and end. Of records that tie, the left one's come first.
#[derive(Clone, Copy)]
pub(super) struct Runs<'k> {
    pub left: [Value<'k>; 2],
    pub right: [Value<'k>; 2],
}

impl<'k> Bundle<'k> for Runs<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        Runs { left: self.left.map_values(replace), right: self.right.map_values(replace) }
    }
}

impl<'k> Runs<'k> {
    /// The two halves of the `span` positions from `first` on, as far as they lie below `end`.
    pub(super) fn halves(first: Value<'k>, span: Value<'k>, end: Value<'k>) -> Self {
        let [first, middle, last] = [first, first + (span >> 1), first + span].map(|position| position.min(end));
        Runs { left: [first, middle], right: [middle, last] }
    }

    pub(super) fn lengths(self) -> [Value<'k>; 2] {
        [self.left, self.right].map(|[start, end]| end - start)
    }
}

/// A merge under way: what is left of the runs, and the first record of each.
pub(super) type Cursor<'k> = (Runs<'k>, [Record<'k>; 2]);

pub(super) struct Order<'a, 'k> {
    elemental: &'a Elemental<'k>,
    comparator: ComputationId,
    is_consistent: bool,
    /// No merge has more records than this.
    longest: usize,
}

impl<'a, 'k> Order<'a, 'k> {
    pub(super) fn new(elemental: &'a Elemental<'k>, comparator: ComputationId, longest: usize) -> Self {
        let is_consistent = crate::analysis::is_consistent(&elemental.module[comparator]);
        Order { elemental, comparator, is_consistent, longest }
    }

    fn less(&self, a: &Record<'k>, b: &Record<'k>) -> Value<'k> {
        let types = self.elemental.root().shape.arrays().map(|array| array.element_type());
        let pairs = a.iter().zip(b).zip(types).flat_map(|((a, b), ty)| [a.bitcast(ty), b.bitcast(ty)]);
        self.elemental.call(self.comparator, pairs)[0].value()
    }

    /// Sorts the records that exist, which come first. Only neighbours swap, so the order is stable.
    pub(super) fn network(&self, records: &mut [Record<'k>], exists: impl Fn(usize) -> Value<'k>) {
        for round in 0..records.len() {
            for at in (1 + round % 2..records.len()).step_by(2) {
                let (a, b) = (records[at - 1].clone(), records[at].clone());
                let swap = exists(at) & self.less(&b, &a);
                [records[at - 1], records[at]] = swap.select([b.clone(), a.clone()], [a, b]);
            }
        }
    }

    /// What the first `count` results of a merge come from, and what the others do. Found by bisection.
    pub(super) fn cut(&self, source: Source<'_, 'k>, runs: Runs<'k>, count: Value<'k>) -> [Runs<'k>; 2] {
        let (Runs { left, right }, [left_length, right_length]) = (runs, runs.lengths());
        let count = count.min(left_length + right_length);
        let range = [(count - right_length).max(0), count.min(left_length)];
        let [taken, _] = self.elemental.k.repeat_while(self.longest.ilog2().into(), range, |[low, high]| {
            let middle = (low + high) >> 1;
            let too_many =
                middle.eq(high) | self.less(&source(right[0] + count - middle - 1), &source(left[0] + middle));
            let [low, high] = too_many.select([low, middle], [middle + 1, high]);
            ([low, high], low.lt(high))
        });
        let (in_left, in_right) = (left[0] + taken, right[0] + count - taken);
        [
            Runs { left: [left[0], in_left], right: [right[0], in_right] },
            Runs { left: [in_left, left[1]], right: [in_right, right[1]] },
        ]
    }

    /// Runs whose merge begins with the `size` results from `offset` on, out of a merge of at most `span` records.
    ///
    /// If the comparator contradicts itself, cuts that are found apart may cross. So unless it is known not to, the
    /// merge is halved again and again, and each cut stays between the two that came before it.
    pub(super) fn part(
        &self,
        source: Source<'_, 'k>,
        runs: Runs<'k>,
        span: Value<'k>,
        offset: Value<'k>,
        size: usize,
    ) -> Runs<'k> {
        if size == self.longest {
            return runs;
        }
        if self.is_consistent {
            return self.cut(source, runs, offset)[1];
        }
        let halve = |(runs, half): (Runs<'k>, Value<'k>)| {
            let [head, tail] = self.cut(source, runs, half);
            (((offset & half).eq(0).select(head, tail), half >> 1), half.gt(size))
        };
        self.elemental.k.repeat_while((self.longest / size).ilog2().into(), (runs, span >> 1), halve).0
    }

    pub(super) fn start(&self, source: Source<'_, 'k>, runs: Runs<'k>) -> Cursor<'k> {
        (runs, [source(runs.left[0]), source(runs.right[0])])
    }

    /// The next `count` results of a merge.
    pub(super) fn take(&self, source: Source<'_, 'k>, cursor: &mut Cursor<'k>, count: usize) -> Vec<Record<'k>> {
        let next = |_| {
            let (Runs { left, right }, [a, b]) = cursor.clone();
            let from_right = right[0].lt(right[1]) & (left[0].ge(left[1]) | self.less(&b, &a));
            let position = from_right.select(right[0], left[0]) + 1;
            let (fresh, moved) = (source(position), |[_, end]: [Value<'k>; 2]| [position, end]);
            *cursor = from_right.select(
                (Runs { left, right: moved(right) }, [a.clone(), fresh.clone()]),
                (Runs { left: moved(left), right }, [fresh, b.clone()]),
            );
            from_right.select(b, a)
        };
        (0..count).map(next).collect()
    }
}

/// A position among `extent` records as an index.
pub(super) fn index(position: Value<'_>, extent: usize) -> Index {
    position.to_index(0, extent as i64 - 1)
}
