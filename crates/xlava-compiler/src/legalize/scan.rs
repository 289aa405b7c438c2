//! Running totals in linear work.
//!
//! A line that is too long for one dispatch, or for the few lanes that would share it, is cut into segments. Their totals
//! are scanned in turn, which gives each segment its seed.

use xlava_hlo::{ComputationId, Op, Value};
use xlava_target::Target;

use super::arrange::{pad_along, regroup};
use crate::analysis::{Intrinsic, IntrinsicKind, count};
use crate::schedule::scan::segment_length;

/// The totals of `arrays` along `axis`, up to each element or from it on. `inits` must be neutral.
pub(super) fn scan<'b>(
    target: &Target,
    reducer: ComputationId,
    (arrays, inits): (&[Value<'b>], &[Value<'b>]),
    axis: usize,
    reverse: bool,
) -> Vec<Value<'b>> {
    let (b, dims) = (arrays[0].builder(), arrays[0].dims());
    let (outer, extent, inner) = (count(&dims[..axis]), dims[axis], count(&dims[axis + 1..]));
    let lines: Vec<_> = arrays.iter().map(|&x| regroup(x, &[outer, extent, inner])).collect();
    let length = segment_length(target, [outer, extent, inner], arrays.iter().map(|x| x.element_type()));
    let segments = extent.div_ceil(length);

    let seeds: Vec<_> = if segments == 1 {
        inits.iter().map(|init| init.broadcast([outer, 1, inner], [])).collect()
    } else {
        // The last segment to be scanned, which may be short, seeds nothing.
        let full = (segments - 1) * length;
        let (range, shift) = if reverse { (extent - full..extent, [0, 1]) } else { (0..full, [1, 0]) };
        let cut = |x: &Value<'b>| x.slice_in(1, range.clone()).reshape([outer, segments - 1, length, inner]);
        let operands = [lines.iter().map(cut).collect(), inits.to_vec()].concat();
        let totals = b.op(Op::Reduce { dimensions: vec![2], reducer }, &operands).elements();
        let totals = if segments > 2 { scan(target, reducer, (&totals, inits), 1, reverse) } else { totals };
        totals.into_iter().zip(inits).map(|(totals, &init)| pad_along(totals, 1, shift, init)).collect()
    };
    let kind = if reverse { IntrinsicKind::ReverseScan } else { IntrinsicKind::Scan };
    Intrinsic { kind, length, function: reducer }.apply(&lines, &seeds).into_iter().map(|x| regroup(x, &dims)).collect()
}
