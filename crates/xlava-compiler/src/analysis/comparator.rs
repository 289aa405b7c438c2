//! Recognises the comparators that order any data consistently, for which a merge needs no safeguard.

use rustc_hash::FxHashMap;
use xlava_hlo::{BinaryOp, Computation, Direction, InstructionId, InstructionMap, Op};

/// What is known of a value in a comparator.
#[derive(Clone, Copy)]
struct Term {
    /// Equal for values that are computed alike, whichever element they are computed from.
    form: usize,
    /// Whether it depends on the first element, and on the second.
    sides: [bool; 2],
}

/// Whether `comparator` compares keys in turn, each by a total order and computed alike from either element.
///
/// Plain `<` on floats does not count, since NaN breaks it.
pub(crate) fn is_consistent(comparator: &Computation) -> bool {
    let (mut terms, mut forms) = (InstructionMap::<Term>::default(), FxHashMap::default());
    for it in comparator.instructions() {
        let reads = |side: usize| it.operands.iter().any(|&operand| terms[operand].sides[side]);
        let (op, sides) = match it.op {
            Op::Parameter(number) => (Op::Parameter(number / 2), [number % 2 == 0, number % 2 == 1]),
            _ => (it.op.clone(), [reads(0), reads(1)]),
        };
        let (operands, next) = (Vec::from_iter(it.operands.iter().map(|&operand| terms[operand].form)), forms.len());
        terms.push(Term { form: *forms.entry((op, &it.shape, operands)).or_insert(next), sides });
    }

    // The direction of a comparison of one key, with that key's form and whether the order is the total one.
    let key_test = |id: InstructionId| {
        let (&Op::Compare { direction, total_order }, &[a, b]) = (&comparator[id].op, &comparator[id].operands[..])
        else {
            return None;
        };
        let ty = comparator[a].array().element_type();
        let is_total = total_order || !(ty.is_float() || ty.is_complex());
        let (a, b) = (terms[a], terms[b]);
        let mirrored = a.form == b.form && a.sides[0] != a.sides[1] && a.sides == [b.sides[1], b.sides[0]];
        (is_total && mirrored).then_some((direction, a.form))
    };
    let either_way = |id: InstructionId, op: BinaryOp| match comparator[id].operands[..] {
        [a, b] if comparator[id].op == Op::Binary(op) => vec![(a, b), (b, a)],
        _ => Vec::new(),
    };
    // In `a < b || (a == b && rest)`, the rest.
    let tie_breaker = |id: InstructionId| {
        either_way(id, BinaryOp::Or).into_iter().find_map(|(first, tied)| {
            let (Direction::Lt | Direction::Gt, key) = key_test(first)? else { return None };
            let mut parts = either_way(tied, BinaryOp::And).into_iter();
            parts.find_map(|(equal, rest)| (key_test(equal) == Some((Direction::Eq, key))).then_some(rest))
        })
    };
    let last = std::iter::successors(Some(comparator.root()), |&id| tie_breaker(id)).last();
    matches!(last.and_then(key_test), Some((Direction::Lt | Direction::Gt, _)))
}
