//! Reduce-windows that are too large to fold tap by tap: cumulative ones become scans, and others a few small ones.

use xlava_hlo::{ComputationId, Op, PadDim, SliceDim, Value, WindowDim};
use xlava_target::Target;

use super::scan::scan;
use crate::analysis::Taps;

/// A cumulative window of no more taps than this is better fused than given a kernel.
const FEW_TAPS: usize = 8;

/// The most taps that a window keeps.
const MOST_TAPS: usize = 4096;

/// The taps in each of the windows that a long one is built from.
const RADIX: usize = 32;

pub(super) fn rewrite<'b>(
    target: &Target,
    window: &[WindowDim],
    reducer: ComputationId,
    operands: &[Value<'b>],
) -> Option<Vec<Value<'b>>> {
    let ((arrays, inits), dims) = (operands.split_at(operands.len() / 2), operands[0].dims());
    let taps = window.iter().fold(1usize, |taps, dim| taps.saturating_mul(Taps::of(dim).count()));
    let has_scan = window.iter().zip(&dims).any(|(dim, &extent)| cumulative(dim, extent).is_some());
    if !(has_scan || taps > MOST_TAPS) || operands[0].array().is_empty() {
        return None;
    }
    // One axis at a time and the last first, which keeps the taps in row-major order.
    let sliding = window.iter().enumerate().rev().filter(|(_, dim)| **dim != WindowDim::default());
    Some(sliding.fold(arrays.to_vec(), |arrays, (axis, dim)| match cumulative(dim, dims[axis]) {
        Some(reverse) => scan(target, reducer, (&arrays, inits), axis, reverse),
        None => Slide { reducer, inits, axis }.any(&arrays, dim),
    }))
}

/// If each window covers the line up to its element or from it on, whether it is the latter.
fn cumulative(dim: &WindowDim, extent: usize) -> Option<bool> {
    let (whole, rest) = (WindowDim::new(extent, 1), extent as i64 - 1);
    let reverse = *dim == WindowDim { padding_high: rest, ..whole };
    (extent > FEW_TAPS && (reverse || *dim == WindowDim { padding_low: rest, ..whole })).then_some(reverse)
}

/// Windows along one axis.
struct Slide<'a, 'b> {
    reducer: ComputationId,
    inits: &'a [Value<'b>],
    axis: usize,
}

impl<'b> Slide<'_, 'b> {
    fn apply(&self, op: Op, arrays: &[Value<'b>]) -> Vec<Value<'b>> {
        arrays[0].builder().op(op, &[arrays, self.inits].concat()).elements()
    }

    fn small(&self, arrays: &[Value<'b>], dim: WindowDim) -> Vec<Value<'b>> {
        let mut window = vec![WindowDim::default(); arrays[0].rank()];
        window[self.axis] = dim;
        self.apply(Op::ReduceWindow { window, reducer: self.reducer }, arrays)
    }

    fn any(&self, arrays: &[Value<'b>], dim: &WindowDim) -> Vec<Value<'b>> {
        if Taps::of(dim).count() <= MOST_TAPS {
            return self.small(arrays, *dim);
        }
        let mut padding = vec![PadDim { low: 0, high: 0, interior: 0 }; arrays[0].rank()];
        padding[self.axis] = PadDim { low: dim.padding_low, high: dim.padding_high, interior: dim.base_dilation - 1 };
        let padded: Vec<_> = arrays.iter().zip(self.inits).map(|(x, &init)| x.pad(init, padding.clone())).collect();
        self.unpadded(&padded, dim.size, dim.stride, dim.window_dilation)
    }

    /// Folds groups of taps first, wherever some window has one, and then each window's groups and its last few taps.
    fn unpadded(&self, arrays: &[Value<'b>], size: usize, stride: usize, dilation: usize) -> Vec<Value<'b>> {
        let dim = |size, stride| WindowDim { window_dilation: dilation, ..WindowDim::new(size, stride) };
        if size <= 2 * RADIX {
            return self.small(arrays, dim(size, stride));
        }
        let results = (arrays[0].dims()[self.axis] - ((size - 1) * dilation + 1)) / stride + 1;
        let (groups, rest, spacing) = (size / RADIX, size % RADIX, RADIX * dilation);
        let stride = if results == 1 { spacing } else { stride };
        // The part of the line that `taps` taps of each window cover, from tap `first` on.
        let covered = |first: usize, taps: usize| {
            let range = first * dilation..(first + taps - 1) * dilation + (results - 1) * stride + 1;
            Vec::from_iter(arrays.iter().map(|x| x.slice_in(self.axis, SliceDim::from(range.clone()))))
        };
        let step = (1..=spacing.min(stride)).rfind(|step| stride % step == 0 && spacing % step == 0).unwrap_or(1);
        let partial = self.small(&covered(0, groups * RADIX), dim(RADIX, step));
        let head = self.unpadded(&partial, groups, stride / step, spacing / step);
        if rest == 0 {
            return head;
        }
        let tail = self.small(&covered(groups * RADIX, rest), dim(rest, stride));
        let stack = |(head, tail): (Value<'b>, Value<'b>)| {
            head.builder().concatenate(&[head, tail].map(|x| x.reshape([&[1], &x.dims()[..]].concat())), 0)
        };
        let pairs: Vec<_> = head.into_iter().zip(tail).map(stack).collect();
        self.apply(Op::Reduce { dimensions: vec![0], reducer: self.reducer }, &pairs)
    }
}
