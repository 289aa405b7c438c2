//! Operations that plain HLO cannot say. Each is a custom call with a reserved target, and the root of a kernel.

use xlava_hlo::{ComputationId, CustomCall, Op, Value};
use xlava_shape::Shape;

/// One dispatch of an algorithm that may take several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Intrinsic {
    pub kind: IntrinsicKind,
    pub length: usize,
    /// The comparator, the reducer or the loop's trip.
    pub function: ComputationId,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IntrinsicKind {
    /// `(arrays[rows, n]...)`: sorts each block of `length` elements, a power of two.
    SortBlocks,
    /// `(arrays[rows, n]..., span)`: merges each pair of sorted blocks into one of `span` elements, at most `length`.
    MergeBlocks,
    /// `(arrays[outer, n, inner]..., seeds[outer, segments, inner]...)`: the running totals of each segment of `length`
    /// elements, which start from its seed.
    Scan,
    /// The same from the end backwards, and so with the short segment first.
    ReverseScan,
    /// `(keys[rows, c], positions[rows, c], values[rows, n])`: the values and the positions of the `length` candidates
    /// that come first. Keys and positions are signed integers, and the order is by falling key, then rising position.
    Select,
    /// `(keys[rows, n])`, all below `length`: the keys in stable order, where each came from, and `[rows, length]` counters.
    CountingSort,
    /// `(carried..., fixed...)`, all of one size: applies the function to each set of elements until its last result is
    /// false, but at most `length` times. Its other results are the next carried values. Gives the results of the last call.
    Iterate,
}

const TARGETS: [(IntrinsicKind, &str); 7] = [
    (IntrinsicKind::SortBlocks, "sort_blocks"),
    (IntrinsicKind::MergeBlocks, "merge_blocks"),
    (IntrinsicKind::Scan, "scan"),
    (IntrinsicKind::ReverseScan, "reverse_scan"),
    (IntrinsicKind::Select, "select"),
    (IntrinsicKind::CountingSort, "counting_sort"),
    (IntrinsicKind::Iterate, "iterate"),
];

impl Intrinsic {
    /// What the reserved targets begin with.
    pub(crate) const PREFIX: &str = "xlava.";

    pub(crate) fn of(op: &Op) -> Option<Intrinsic> {
        let Op::CustomCall(call) = op else { return None };
        let name = call.target.strip_prefix(Self::PREFIX)?;
        Some(Intrinsic {
            kind: TARGETS.iter().find(|(_, known)| *known == name)?.0,
            length: str::from_utf8(&call.backend_config).ok()?.parse().ok()?,
            function: *call.called_computations.first()?,
        })
    }

    /// The results, which have the shapes of `arrays`.
    pub(crate) fn apply<'b>(self, arrays: &[Value<'b>], seeds: &[Value<'b>]) -> Vec<Value<'b>> {
        let shape = match arrays {
            [only] => only.shape(),
            _ => Shape::tuple(arrays.iter().map(|array| array.shape())),
        };
        self.call(&[arrays, seeds].concat(), shape)
    }

    /// The results, which are the arrays of `shape`.
    pub(crate) fn call<'b>(self, operands: &[Value<'b>], shape: Shape) -> Vec<Value<'b>> {
        let (_, name) = TARGETS.iter().find(|(kind, _)| *kind == self.kind).expect("each kind has a target");
        let mut call = CustomCall::new(format!("{}{name}", Self::PREFIX));
        call.backend_config = self.length.to_string().into_bytes();
        call.called_computations = vec![self.function];
        operands[0].builder().op_as(Op::CustomCall(Box::new(call)), operands, shape).named(name).elements()
    }
}
